"""Which items a search may return."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fewlabel_learning.versions.served import Model
from fewlabel_models.chunks import chunks_of
from fewlabel_store.items import catalog
from fewlabel_store.items.metadata_columns import MetadataColumns, Rule
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.project import Project

_BLOCK = 8192


@dataclass(frozen=True)
class Filter:
    """An item must pass every part. A list of classes is passed by any one of them."""

    labels: Sequence[str] | None = None
    predicted: Sequence[str] | None = None
    answered: bool | None = None
    metadata: Mapping[str, Rule] = field(default_factory=dict)


class ItemFilters:
    """What one process keeps of a project, so that a filter costs milliseconds."""

    def __init__(self, project: Project) -> None:
        self._columns = MetadataColumns(project)
        self._predicted: dict[int, _Predicted] = {}  # By task.

    def passing(self, model: Model, wanted: Filter, present: np.ndarray) -> np.ndarray:
        """Those of the flags `present`, by row, whose items pass."""
        size, passed = len(present), present.copy()
        for name, rule in wanted.metadata.items():
            found = self._columns.matching(name, rule)[:size]
            passed[: len(found)] &= found
            passed[len(found) :] = False
        if wanted.labels is not None:
            passed &= _flags(catalog.answered_rows(model.task, wanted.labels), size)
        if wanted.answered is not None:
            passed &= _flags(catalog.answered_rows(model.task), size) == wanted.answered
        if wanted.predicted is not None:
            kept = self._predicted.get(model.task.id)
            if kept is None or kept.version != model.bundle.version:
                kept = self._predicted[model.task.id] = _Predicted(model.bundle.version)
            passed &= _flags(kept.rows(model, wanted.predicted, passed), size)
        return passed


class _Predicted:
    """One version's answers, worked out for each item when a filter first needs it."""

    def __init__(self, version: str) -> None:
        self.version, self._lock, self._done = version, threading.Lock(), np.zeros(0, bool)
        self._by_column: dict[int, list[np.ndarray]] = defaultdict(list)

    def rows(self, model: Model, names: Sequence[str], among: np.ndarray) -> np.ndarray:
        head, file = model.stored.require_head(), model.workspace.embedded.file
        with model.task.read() as connection:
            known = ClassList(connection, model.task)
        today = {known.name(known.require(name)) for name in names}
        with self._lock:
            self._done = np.r_[self._done, np.zeros(max(0, len(among) - len(self._done)), bool)]
            new = np.flatnonzero(among > self._done[: len(among)])
            for block in chunks_of(new[file.has(new)], _BLOCK):
                at, columns = head.classify(file.read(block), model.stored.thresholds).given()
                for column in np.unique(columns).tolist():
                    self._by_column[column].append(block[at[columns == column]])
                self._done[block] = True
            wanted = (at for at, name in enumerate(model.column_names()) if name in today)
            return np.concatenate([new[:0], *(e for at in wanted for e in self._by_column[at])])


def _flags(rows: np.ndarray, size: int) -> np.ndarray:
    flags = np.zeros(size, bool)
    flags[rows[rows < size]] = True
    return flags
