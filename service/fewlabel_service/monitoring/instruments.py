"""The metrics that count events. Workers write them to shared files, and a scrape adds them up."""

import asyncio
import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from prometheus_client import Counter, Histogram, Metric, values
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.values import MultiProcessValue

from fewlabel_models.replies import Outcome

FLUSH_SECONDS = 0.25
TASK = "task"
"""A label that holds the task's id, until a scrape puts its name there."""

_SCRATCH_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_STAGES = ("prepare", "encode", "classify", "search")

_SECONDS = [0.00025 * 2**step for step in range(17)]
_FIT_SECONDS = [0.25 * 2**step for step in range(11)]
_CONFIDENCES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0]


class Instruments:
    """`scratch` is the folder that the workers share. Both launchers name a fresh one."""

    def __init__(self) -> None:
        if not os.environ.get(_SCRATCH_VARIABLE):  # Another ASGI server: this process is alone.
            self._own_scratch = tempfile.TemporaryDirectory(prefix="fewlabel-")
            os.environ[_SCRATCH_VARIABLE] = self._own_scratch.name
        self.scratch = Path(os.environ[_SCRATCH_VARIABLE])
        # The library chooses when it is imported, which may be before the folder is known.
        values.ValueClass = MultiProcessValue()
        self.requests = _counter("requests", "Requests answered", "route", "status")
        self.request_seconds = _histogram("request_seconds", "Time to answer", _SECONDS, "route")
        stages = _histogram("stage_seconds", "Time in one stage of a request", _SECONDS, "stage")
        self._stages = {stage: stages.labels(stage) for stage in _STAGES}
        self.confidence = _histogram(
            "prediction_confidence", "The answer's probability", _CONFIDENCES, TASK
        )
        self.predictions = _counter("predictions", "Predictions served", "class", "accepted", TASK)
        self.unfamiliar = _counter("unfamiliar_predictions", "Predictions flagged unfamiliar", TASK)
        self.by_student = _counter("student_inputs", "Inputs that did without the full encoder")
        self.refit_seconds = _histogram("refit_seconds", "Time to refit the head", _FIT_SECONDS)
        self.refits = _counter("refits", "Refits of the head by this service", "outcome", TASK)
        self.feedback = _counter("feedback", "Feedback, against the answer given", "outcome", TASK)
        self._series = cache(self._new_series)
        self._timings: deque[tuple[Histogram, float]] = deque()
        self._flush_due = False

    def answered(self, route: str, status: int, started: float) -> None:
        """Call on the event loop."""
        count, seconds = self._series(route, status)
        count.inc()
        self._timings.append((seconds, time.perf_counter() - started))
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)

    def stage_done(self, stage: str, started: float) -> float:
        """`started` is a `time.perf_counter()`. Returns the start of the next stage."""
        now = time.perf_counter()
        self._timings.append((self._stages[stage], now - started))
        return now

    def introduce(self, task_id: int) -> None:
        """Prometheus sees a first event only as a rise from 0."""
        for outcome in ("promoted", "rejected", "failed"):
            self.refits.labels(outcome, task_id)
        for outcome in ("confirmed", "corrected", "unknown"):
            self.feedback.labels(outcome, task_id)
        self.confidence.labels(task_id)
        self.unfamiliar.labels(task_id)

    def watch_refit(self, task_id: int, refit: Callable[[], Outcome]) -> Outcome:
        with self.refits.labels("failed", task_id).count_exceptions(), self.refit_seconds.time():
            outcome = refit()
        self.refits.labels("promoted" if outcome.promoted else "rejected", task_id).inc()
        return outcome

    def collect(self) -> Iterable[Metric]:
        self._flush()
        return MultiProcessCollector(None, str(self.scratch)).collect()

    def _flush(self) -> None:
        """Timings are written many at a time: after each encoder run, the CPU's caches are cold."""
        self._flush_due = False
        with suppress(IndexError):
            while True:
                histogram, seconds = self._timings.popleft()
                histogram.observe(seconds)

    def _new_series(self, route: str, status: int) -> tuple[Counter, Histogram]:
        return self.requests.labels(route, status), self.request_seconds.labels(route)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="fewlabel", registry=None)


def _histogram(name: str, meaning: str, buckets: list[float], *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, namespace="fewlabel", registry=None, buckets=buckets)
