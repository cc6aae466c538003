"""What the latest predictions, across all workers, say about the served model."""

import asyncio
from collections import Counter
from itertools import groupby

import numpy as np

from fewlabel_models.drift.reference import estimated_accuracy
from fewlabel_models.drift.statistics import drift_tests
from fewlabel_models.replies import Drift, DriftTest
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.classified import Classified
from fewlabel_service.monitoring.instruments import FLUSH_SECONDS, Instruments
from fewlabel_service.monitoring.window import Recent, Window

MIN_WINDOW = 100
_FLUSH_PREDICTIONS = 128
_NONE = "(none of these)"


class Traffic:
    """Of one task. Call `observe` and `flush` on the event loop only."""

    def __init__(self, size: int, instruments: Instruments, task_id: int) -> None:
        self.window = Window(instruments.scratch / f"task-{task_id}", size)
        self._instruments, self._task_id = instruments, task_id
        instruments.introduce(task_id)
        self._random = np.random.default_rng()
        self._waiting: list[tuple[Bundle, Classified]] = []
        self._waiting_count = 0

    def observe(self, bundle: Bundle, parts: list[Classified]) -> None:
        """Predictions are recorded many at a time, which costs far less than one by one."""
        if not self._waiting:
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)
        for found in parts:
            self._waiting.append((bundle, found))
            self._waiting_count += len(found.top)
        if self._waiting_count >= _FLUSH_PREDICTIONS:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting, self._waiting_count = self._waiting, [], 0
        for _, run in groupby(waiting, lambda each: id(each[0])):
            bundles, parts = zip(*run, strict=True)
            self._record(bundles[0], parts)

    def report(self, recent: Recent, bundle: Bundle) -> Drift:
        count, size = len(recent.scores), self.window.size
        if bundle.reference is None or count < min(MIN_WINDOW, size):
            return Drift(state="not_enough_data", window=count, window_size=size)
        tests = drift_tests(recent.scores, bundle.reference, recent.spots)
        return Drift(
            state="drifting" if any(test.fired for test in tests) else "steady",
            window=count,
            window_size=size,
            estimated_accuracy=estimated_accuracy(recent.scores),
            tests=[DriftTest(**vars(test), fired=test.fired) for test in tests],
        )

    def _record(self, bundle: Bundle, parts: tuple[Classified, ...]) -> None:
        found, instruments, reference = (
            Classified.joined(parts),
            self._instruments,
            bundle.reference,
        )
        confidence = instruments.confidence.labels(self._task_id)
        for value in found.certainty.tolist():
            confidence.observe(value)
        names, (rows, given) = [*bundle.manifest.classes, _NONE], found.given()
        outcomes = Counter(zip(given.tolist(), found.accepted[rows].tolist(), strict=True))
        for (at, passed), count in outcomes.items():
            instruments.predictions.labels(names[at], str(passed).lower(), self._task_id).inc(count)
        if reference is not None:
            instruments.unfamiliar.labels(self._task_id).inc(int(found.unfamiliar.sum()))
            self.window.append(reference.scores(found, self._random), reference.territory)
