"""One encoder's vectors, at their items' rows, in files that every process maps."""

import os
from pathlib import Path

import numpy as np

from fewlabel_store.project import Project


class VectorFile:
    """`VERSION.WIDTH.f32` holds the rows; `VERSION.WIDTH.present` holds one byte for each.

    A row is marked present only once its vector is on disk, so a killed writer leaves no torn row.
    """

    def __init__(self, project: Project, encoder_version: str, width: int) -> None:
        self.width = width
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
        return self.view()[0][rows]

    def write(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        _write_rows(self._data, rows, vectors.astype("<f4", copy=False))
        _write_rows(self._marks, rows, np.ones((len(rows), 1), bool))

    def erase(self, rows: np.ndarray) -> None:
        rows = rows[self.has(rows)]
        _write_rows(self._marks, rows, np.zeros((len(rows), 1), bool))
        _write_rows(self._data, rows, np.zeros((len(rows), self.width), "<f4"))


def _write_rows(path: Path, rows: np.ndarray, values: np.ndarray) -> None:
    """Write each run of consecutive rows at its place. Other processes may write other rows."""
    if not len(rows):
        return
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    path.touch()
    with path.open("r+b") as file:
        for first, run in zip(rows[np.r_[0, breaks]], np.split(values, breaks), strict=True):
            file.seek(int(first) * run[0].nbytes)
            file.write(run.tobytes())
        file.flush()
        os.fsync(file.fileno())
