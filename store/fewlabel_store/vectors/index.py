"""An approximate index over a large `VectorFile`, in one file that every process maps.

It is an inverted file (faiss): vectors fall into cells, and a query scans the nearest cells' 4-bit
codes. It only proposes candidates; their scores come from the vectors themselves. How many cells
to scan is measured on the project's own vectors whenever the index is built.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_models.atomic import staged
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_models.geometry.prototypes import prototypes_of
from fewlabel_store.items import catalog
from fewlabel_store.vectors.vector_file import VectorFile

EXACT_UP_TO = 50_000
TARGET_RECALL = 0.98

_MAX_UNCOVERED = 5_000
_SAMPLE_PER_CELL = 32
_TRIAL_QUERIES = 200
_TRIAL_K = 10
_BLOCK = 16_384


@dataclass(frozen=True)
class _Mapped:
    stamp: tuple[int, int]
    cells: Any
    covered: np.ndarray  # One flag for each row of the vector file at the time.
    usable: bool  # Not if it holds pretrain-only items, which would crowd out the others.


class VectorIndex:
    def __init__(self, file: VectorFile) -> None:
        self.file = file
        self._path = file.beside(".index")
        self._mapped: _Mapped | None = None
        self._hidden = np.zeros(0, bool)

    def searchable(self) -> np.ndarray:
        """A flag for each row. With no adapter, the file also holds the pretrain-only items."""
        present = self.file.view()[1]
        return present > self._pretrain_only(len(present))

    def candidates(
        self, queries: np.ndarray, k: int, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Per query, rows among which its `k` nearest should be; and the rows not yet indexed.

        The first is (queries, many), with -1 for none. None if there is no index.
        """
        if (mapped := self._current()) is None:
            return None
        rest = self._uncovered(mapped)
        if among is not None:
            rest = rest[rest < len(among)]
            rest = rest[among[rest]]
        return _propose(mapped.cells, queries, k, among), rest

    def is_due(self) -> bool:
        if _faiss_would_crash():
            return False
        if (mapped := self._current()) is None:
            return int(np.count_nonzero(self.searchable())) > EXACT_UP_TO
        return len(self._uncovered(mapped)) > _MAX_UNCOVERED

    def update(self) -> None:
        """Take in the vectors that are not covered. The cells are redrawn as the pool doubles."""
        import faiss

        rows, mapped = np.flatnonzero(self.searchable()), self._current()
        if mapped and _cell_count(len(rows)) < 2**0.5 * mapped.cells.nlist:
            cells = faiss.read_index(str(self._path))
            self._add(cells, self._uncovered(mapped))
        else:
            cells = self._empty(rows)
            self._add(cells, rows)
        self._choose_probes(cells, rows)
        with staged(self._path) as draft:
            _write(cells, draft)
        self.erase_absent()

    def erase_absent(self) -> None:
        """Write the file again without the codes of vectors that have been erased."""
        if not self._path.exists() or _faiss_would_crash():
            return self._path.unlink(missing_ok=True)
        import faiss

        try:
            if len(self._absent(_open(self._path))):
                with staged(self._path) as draft:  # Read in turn, so that no other write is undone.
                    cells = faiss.read_index(str(self._path))
                    cells.remove_ids(self._absent(cells))
                    _write(cells, draft)
        except (RuntimeError, OSError):  # Damaged, or no room for a copy. It will be made again.
            self._path.unlink(missing_ok=True)

    def _absent(self, cells: Any) -> np.ndarray:
        rows = _rows(cells)
        return rows[(rows < 0) | ~self.file.has(rows)]

    def _current(self) -> _Mapped | None:
        try:
            facts = self._path.stat()
        except FileNotFoundError:
            return None
        stamp = (facts.st_ino, facts.st_size)
        if self._mapped is None or self._mapped.stamp != stamp:
            try:
                cells = _open(self._path)
            except RuntimeError:  # Damaged. It will be made again.
                return None
            rows = _rows(cells)
            covered = np.zeros(rows.max(initial=0) + 1, bool)
            covered[rows[rows >= 0]] = True
            usable = not (covered & self._pretrain_only(len(covered))).any()
            self._mapped = _Mapped(stamp, cells, covered, usable)
        return self._mapped if self._mapped.usable else None

    def _pretrain_only(self, count: int) -> np.ndarray:
        """Flags for the first `count` rows. No item enters or leaves that split, so they keep."""
        if (start := len(flags := self._hidden)) < count:
            new = catalog.rows_in(self.file.project, ["pretrain"], start=start)
            self._hidden = flags = np.r_[flags, np.isin(np.arange(start, count), new)]
        return flags[:count]

    def _uncovered(self, mapped: _Mapped) -> np.ndarray:
        present = self.searchable()
        end = min(len(present), len(mapped.covered))
        within = np.flatnonzero(present[:end] > mapped.covered[:end])
        return np.r_[within, end + np.flatnonzero(present[end:])]

    def _empty(self, rows: np.ndarray) -> Any:
        import faiss

        count = _cell_count(len(rows))
        drawn = np.random.default_rng(0).permutation(rows)[: count * _SAMPLE_PER_CELL]
        sample = _padded(self.file.read(np.sort(drawn)))
        width = sample.shape[1]
        centres = faiss.IndexFlatIP(width)
        centres.add(prototypes_of(sample, count))
        cells = faiss.IndexIVFScalarQuantizer(
            centres,
            width,
            centres.ntotal,
            faiss.ScalarQuantizer.QT_4bit,
            faiss.METRIC_INNER_PRODUCT,
        )
        cells.train(sample[:: 1 + len(sample) // 8192])
        return cells

    def _add(self, cells: Any, rows: np.ndarray) -> None:
        from faiss.contrib.ivf_tools import add_preassigned

        centres = cells.quantizer.reconstruct_n()
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            vectors = _padded(self.file.read(block))
            owners = nearest(vectors, centres, 1).indices[:, 0].astype(np.int64)
            add_preassigned(cells, vectors, owners, block)

    def _choose_probes(self, cells: Any, rows: np.ndarray) -> None:
        """The fewest cells that give `TARGET_RECALL` with stored vectors as queries."""
        own = np.random.default_rng(1).permutation(rows)[:_TRIAL_QUERIES]
        queries = self.file.read(own)
        # An item is its own nearest, which says nothing. Among equals, any will do.
        bars = self.file.nearest(queries, _TRIAL_K + 1, rows).similarities[:, -1] - 1e-5
        for probes in np.unique(np.geomspace(4, cells.nlist, 30).round().astype(int)).tolist():
            cells.nprobe = probes
            reached = [
                np.sum(self.file.read(found[found >= 0]) @ query >= bar) - 1
                for query, found, bar in zip(
                    queries, _propose(cells, queries, _TRIAL_K + 1), bars, strict=True
                )
            ]
            if np.minimum(reached, _TRIAL_K).mean() >= TARGET_RECALL * _TRIAL_K:
                return


def _faiss_would_crash() -> bool:
    """On macOS, faiss and torch each bring an OpenMP. The index is then left to the server."""
    return sys.platform == "darwin" and "torch" in sys.modules


def _cell_count(rows: int) -> int:
    return max(1, int(2 * rows**0.5))


def _propose(
    cells: Any, queries: np.ndarray, k: int, among: np.ndarray | None = None
) -> np.ndarray:
    import faiss

    # A longer list of neighbours reaches into more cells, and so does a narrower filter.
    probes = cells.nprobe * max(1, k / (_TRIAL_K + 1))
    allowed = faiss.IDSelectorRange(0, 2**62)  # Files up to 0.2.1 hold erased entries as row -1.
    if among is not None:
        allowed = faiss.IDSelectorBitmap(bits := np.packbits(among, bitorder="little"))
        probes *= len(bits) * 8 / np.count_nonzero(among)
    while True:
        reach = faiss.SearchParametersIVF(nprobe=min(cells.nlist, round(probes)), sel=allowed)
        found = cells.search(_padded(queries), 2 * k + 16, params=reach)[1]
        if among is None or probes >= cells.nlist or (found >= 0).all():
            return found
        probes *= 4  # What passes the filter lies far from the query.


def _padded(vectors: np.ndarray) -> np.ndarray:
    """faiss scans fifteen times slower unless the width is a multiple of 16."""
    spare = -vectors.shape[1] % 16
    return np.hstack([vectors, np.zeros((len(vectors), spare), np.float32)]) if spare else vectors


def _open(path: Path) -> Any:
    import faiss

    cells = faiss.read_index(str(path), faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY)
    # It would start threads for every query.
    faiss.downcast_InvertedLists(cells.invlists).prefetch_nthread = 0
    return cells


def _write(cells: Any, path: Path) -> None:
    """Through Python's file, so that a full disk is an `OSError`."""
    import faiss

    with path.open("wb") as file:
        faiss.write_index(cells, faiss.PyCallbackIOWriter(file.write))


def _rows(cells: Any) -> np.ndarray:
    import faiss

    lists, rows = cells.invlists, [np.zeros(0, np.int64)]
    for cell in range(cells.nlist):
        if size := lists.list_size(cell):
            rows.append(faiss.rev_swig_ptr(lists.get_ids(cell), size))
    return np.concatenate(rows)
