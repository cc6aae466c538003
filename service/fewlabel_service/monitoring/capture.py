"""Keeping some uncertain and unfamiliar traffic in the pool, so that people are asked about it."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from fewlabel_models.modalities.inputs import Input
from fewlabel_store.items import captured
from fewlabel_store.project import Project

KEPT_SECONDS = 7 * 86_400
_STEADY_SHARE = 0.2
_PERSISTENT_CHECKS = 4
_HELD = 100
_LONGEST_INPUT = 2**21


class Capture:
    """At most `limit` captured items await a label. A label, or a week without one, makes room.

    Steady traffic may fill only a fifth of the room, which leaves the rest for when it matters.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: deque[Any] = deque(maxlen=_HELD)
        self._drifting_checks = 0

    def offer(self, inputs: Sequence[Any], sure: np.ndarray) -> None:
        """Hold a request's doubtful inputs in memory, as they arrived. The oldest give way."""
        doubtful = compress(inputs, ~sure)
        self._held.extend(each for each in doubtful if len(each) <= _LONGEST_INPUT)

    def store(self, project: Project, decode: Callable[[Any], Input], *, drifting: bool) -> None:
        """Move held inputs to the pool, the newest first. Call it every few seconds."""
        self._drifting_checks = self._drifting_checks + 1 if drifting else 0
        persistent = self._drifting_checks >= _PERSISTENT_CHECKS
        allowed = self._limit if persistent else max(1, int(self._limit * _STEADY_SHARE))
        with project.lock("capture"):
            captured.forget_older(project, time.time() - KEPT_SECONDS)
            count = min(allowed - len(captured.waiting(project)), len(self._held))
            captured.add(project, [decode(self._held.pop()) for _ in range(count)])
