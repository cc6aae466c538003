"""One encoder's vectors, at their items' rows, in files that every process maps."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fewlabel_models.geometry.neighbours import Neighbours, top_k
from fewlabel_store.project import Project

_BLOCK = 8192
_MAPPED_ROWS = 100_000
"""A longer scan is copied block by block, which leaves the process no larger."""


class VectorFile:
    """`VERSION.WIDTH.f32` holds the rows; `VERSION.WIDTH.present` holds one byte for each.

    A row is marked present only once its vector is on disk, so a killed writer leaves no torn row.
    """

    def __init__(self, project: Project, encoder_version: str, width: int) -> None:
        self.project, self.width = project, width
        self._data = project.vectors / f"{encoder_version}.{width}.f32"
        self._marks = self._data.with_suffix(".present")
        self._mapped = (np.zeros((0, width), np.float32), np.zeros(0, bool))
        project.vectors.mkdir(exist_ok=True)

    @classmethod
    def all_in(cls, project: Project) -> list["VectorFile"]:
        names = (path.stem.split(".") for path in project.vectors.glob("*.f32"))
        return [cls(project, version, int(width)) for version, width in names]

    def view(self) -> tuple[np.ndarray, np.ndarray]:
        """The live matrix (rows, width) and which of its rows are present."""
        try:
            count = self._marks.stat().st_size
        except FileNotFoundError:
            return self._mapped
        if count != len(self._mapped[1]):
            matrix = np.memmap(self._data, "<f4", "r", shape=(count, self.width))
            present = np.memmap(self._marks, bool, "r", shape=(count,))
            self._mapped = (np.asarray(matrix), np.asarray(present))
        return self._mapped

    def has(self, rows: np.ndarray) -> np.ndarray:
        present = self.view()[1]
        found = rows < len(present)
        found[found] = present[rows[found]]
        return found

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A copy. Reading scattered rows through the map would pull in their surroundings too."""
        vectors = np.zeros((len(rows), self.width), "<f4")
        if len(rows):
            with self._data.open("rb", buffering=0) as file:
                size = vectors[0].nbytes
                for first, start, end in _runs(rows):
                    file.seek(first * size)
                    file.readinto(vectors[start:end].data)
        return vectors

    def nearest(self, queries: np.ndarray, k: int, rows: np.ndarray) -> Neighbours:
        """Each query's `k` nearest among the rising `rows`, exactly. The indices are rows."""
        matrix = self.view()[0]
        found = [np.zeros((len(queries), 0), np.int64)]
        scores = [np.zeros((len(queries), 0), np.float32)]
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            first, end = block[0], block[-1] + 1
            if len(rows) <= _MAPPED_ROWS and end - first <= 2 * len(block):
                similarities = (queries @ matrix[first:end].T)[:, block - first]
            else:
                similarities = queries @ self.read(block).T
            best = top_k(similarities, k)
            found.append(block[best.indices])
            scores.append(best.similarities)
        best = top_k(np.hstack(scores), k)
        return Neighbours(np.take_along_axis(np.hstack(found), best.indices, 1), best.similarities)

    def beside(self, suffix: str) -> Path:
        """The place for a file that is derived from these vectors, and removed with them."""
        return self._data.with_suffix(suffix)

    def write(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        _write_rows(self._data, rows, vectors.astype("<f4", copy=False))
        _write_rows(self._marks, rows, np.ones((len(rows), 1), bool))

    def erase(self, rows: np.ndarray) -> None:
        """Unmarked rows too, since a kill may have come between a vector and its mark."""
        marked = rows[self.has(rows)]
        _write_rows(self._marks, marked, np.zeros((len(marked), 1), bool))
        size = self._data.stat().st_size if self._data.exists() else 0
        rows = rows[rows * self.width * 4 < size]
        _write_rows(self._data, rows, np.zeros((len(rows), self.width), "<f4"))


def _runs(rows: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each stretch of consecutive rows: its first row, and its start and end within `rows`."""
    starts = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist()]
    return zip(rows[starts].tolist(), starts, [*starts[1:], len(rows)], strict=True)


def _write_rows(path: Path, rows: np.ndarray, values: np.ndarray) -> None:
    """Write each row at its place. Other processes may write other rows."""
    if not len(rows):
        return
    path.touch()
    with path.open("r+b") as file:
        for first, start, end in _runs(rows):
            file.seek(first * values[0].nbytes)
            file.write(values[start:end].tobytes())
        file.flush()
        os.fsync(file.fileno())
