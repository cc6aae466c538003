"""The latest predictions' scores, in a ring that every worker maps."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

_COUNT = np.dtype("<i8")


class Window:
    """The file holds how many records were ever appended, then the last `size` of them.

    Processes exclude each other by a lock on the file. Use one instance from one thread.
    """

    def __init__(self, path: Path, record: np.dtype, size: int) -> None:
        self._file = path.open("a+b")
        with self._locked():
            self._file.truncate(_COUNT.itemsize + size * record.itemsize)
        mapped = np.asarray(np.memmap(self._file, np.uint8, "r+"))
        self._count = mapped[: _COUNT.itemsize].view(_COUNT)
        self._ring = mapped[_COUNT.itemsize :].view(record)

    def append(self, records: np.ndarray) -> None:
        records = records[-len(self._ring) :]
        with self._locked():
            self._ring[(self._count + np.arange(len(records))) % len(self._ring)] = records
            self._count += len(records)

    def read(self) -> np.ndarray:
        """A copy of the records, in no particular order."""
        with self._locked():
            return self._ring[: self._count[0]].copy()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)
