"""The bounded part of the pool that fitting and acquisition work on, with its neighbour graph."""

import threading
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_models.atomic import staged
from fewlabel_models.geometry.near_copies import near_copies
from fewlabel_models.geometry.neighbours import Neighbours, graph, update_graph
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_store.labels.snapshot import Labeled, Snapshot


@dataclass(frozen=True)
class WorkingSet:
    """`pool` holds the items at the rising `rows`."""

    rows: np.ndarray
    pool: Pool

    def labels(self, labeled: Labeled) -> np.ndarray:
        """A class or a row of tags for each item, -1 where there is none."""
        at = positions(self.rows, labeled.rows)
        labels = np.full((len(self.rows), *labeled.classes.shape[1:]), -1, labeled.classes.dtype)
        labels[at[at >= 0]] = labeled.classes[at >= 0]
        return labels


@dataclass(frozen=True)
class _Layout:
    """`rows` is `offered` less the near-copies of `guarded`; the rest is their graph."""

    offered: np.ndarray
    guarded: np.ndarray
    rows: np.ndarray
    indices: np.ndarray
    similarities: np.ndarray

    def covers(self, offered: np.ndarray, guarded: np.ndarray) -> bool:
        return np.array_equal(self.offered, offered) and np.array_equal(self.guarded, guarded)


class WorkingSets:
    """Builds working sets, redoing only what changed. Processes share the graph through a file."""

    def __init__(self, embedded: EmbeddedItems) -> None:
        self._embedded = embedded
        self._file = embedded.project.vectors / f"{embedded.encoder.spec.version}.graph.npz"
        self._lock = threading.Lock()
        self._latest: tuple[_Layout, WorkingSet] | None = None

    def get(self, known: Snapshot, *, transductive: bool) -> WorkingSet:
        """Labeled items are embedded if need be; the others join once they are.

        So are the reserved ones, once there is a label that a copy of one could be given.
        """
        embedded = self._embedded
        embedded.fill(known.training.rows)
        embedded.fill(known.reserved if known.has_labels else known.reserved[:0])
        offered, guarded = known.sample, known.reserved[embedded.file.has(known.reserved)]
        if transductive:
            offered, guarded = np.union1d(offered, guarded), guarded[:0]
        offered = offered[embedded.file.has(offered)]
        with self._lock:
            if self._latest is None or not self._latest[0].covers(offered, guarded):
                self._latest = self._build(offered, guarded)
            return self._latest[1]

    def _build(self, offered: np.ndarray, guarded: np.ndarray) -> tuple[_Layout, WorkingSet]:
        read, width = self._embedded.file.read, self._embedded.encoder.spec.base_width
        layout = _read_layout(self._file)
        if layout is None or not layout.covers(offered, guarded):
            rows = offered[~near_copies(read(offered)[:, :width], read(guarded)[:, :width])]
            if layout is None:
                found = graph(read(rows), GRAPH_DEGREE)
            else:
                old = Neighbours(layout.indices, layout.similarities)
                found = update_graph(old, positions(rows, layout.rows), read(rows), GRAPH_DEGREE)
            layout = _Layout(offered, guarded, rows, found.indices, found.similarities)
            with staged(self._file, durable=False) as draft:
                np.savez(draft, **vars(layout))
        pool = Pool(read(layout.rows), Neighbours(layout.indices, layout.similarities), width)
        return layout, WorkingSet(layout.rows, pool)


def positions(rising: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where each of `rows` stands in `rising`, or -1."""
    return np.where(np.isin(rows, rising), np.searchsorted(rising, rows), -1)


def _read_layout(path: Path) -> _Layout | None:
    try:
        with np.load(path) as arrays:
            return _Layout(**arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):  # Only a cache.
        return None
