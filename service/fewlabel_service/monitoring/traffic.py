"""What the latest predictions, across all workers, say about the served model."""

import asyncio
from collections import Counter
from itertools import groupby
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fewlabel_models.bundle import Bundle, Classified
from fewlabel_models.drift.reference import RANKS
from fewlabel_models.drift.statistics import drift_tests
from fewlabel_service.monitoring.instruments import Instruments
from fewlabel_service.monitoring.window import Window

MIN_WINDOW = 100
_RECORD = np.dtype([("ranks", RANKS), ("correct", "<f4"), ("accepted", "?")])
_FLUSH_SECONDS = 0.25
_FLUSH_PREDICTIONS = 128


class TestResult(BaseModel):
    name: str
    value: float
    limit: float
    fired: bool


class DriftReport(BaseModel):
    state: Literal["not_enough_data", "steady", "drifting"]
    window: int
    window_size: int
    estimated_accuracy: float | None
    tests: list[TestResult]


class Traffic:
    """Use it from the event loop only."""

    def __init__(self, size: int, instruments: Instruments) -> None:
        self._size, self._instruments = size, instruments
        self._window = Window(instruments.scratch / f"window-{size}.ring", _RECORD, size)
        self._random = np.random.default_rng()
        self._waiting: list[tuple[Bundle, Classified]] = []
        self._waiting_count = 0

    def observe(self, bundle: Bundle, found: Classified) -> None:
        """Predictions are recorded a few at a time, which costs far less than one by one."""
        if not self._waiting:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)
        self._waiting.append((bundle, found))
        self._waiting_count += len(found.top)
        if self._waiting_count >= _FLUSH_PREDICTIONS:
            self._flush()

    def latest(self) -> np.ndarray:
        self._flush()
        return self._window.read()

    def report(self, records: np.ndarray, bundle: Bundle) -> DriftReport:
        sizes = {"window": len(records), "window_size": self._size}
        if bundle.reference is None or len(records) < min(MIN_WINDOW, self._size):
            return DriftReport(state="not_enough_data", estimated_accuracy=None, tests=[], **sizes)
        tests = drift_tests(records["ranks"], bundle.reference)
        return DriftReport(
            state="drifting" if any(test.fired for test in tests) else "steady",
            estimated_accuracy=float(records["correct"].mean()),
            tests=[TestResult.model_validate(test, from_attributes=True) for test in tests],
            **sizes,
        )

    def _flush(self) -> None:
        waiting, self._waiting, self._waiting_count = self._waiting, [], 0
        for _, run in groupby(waiting, lambda each: each[0].version):
            bundles, parts = zip(*run, strict=True)
            self._record(bundles[0], parts)

    def _record(self, bundle: Bundle, parts: tuple[Classified, ...]) -> None:
        top, confidence, accepted, distance, unfamiliar = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("top", "confidence", "accepted", "distance", "unfamiliar")
        )
        for value in confidence.tolist():
            self._instruments.confidence.observe(value)
        for (at, passed), count in Counter(
            zip(top.tolist(), accepted.tolist(), strict=True)
        ).items():
            name = bundle.manifest.classes[at]
            self._instruments.predictions.labels(name, str(passed).lower()).inc(count)
        self._instruments.unfamiliar.inc(int(unfamiliar.sum()))
        if bundle.reference is None:
            return
        records = np.empty(len(top), _RECORD)
        records["ranks"] = bundle.reference.ranks(top, confidence, distance, self._random)
        records["correct"], records["accepted"] = confidence, accepted
        self._window.append(records)
