"""The latest predictions' scores, in a ring that every worker maps."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel_models.atomic import staged
from fewlabel_models.drift.reference import SCORES
from fewlabel_models.drift.territory import Territory

_COUNT = np.dtype("<i8")


@dataclass(frozen=True)
class Recent:
    """The scores, in no particular order, and the spots of each territory that they name."""

    scores: np.ndarray
    spots: dict[int, np.ndarray]


class Window:
    """The ring's file holds how many scores were ever appended, then the last `size` of them.

    Each territory's spots lie beside it, since a score can outlast the version that made it.
    """

    def __init__(self, scratch: Path, size: int) -> None:
        self.size = size
        self._folder = scratch / f"window-{size}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file, self._threads = (self._folder / "ring").open("a+b"), threading.Lock()
        with self._locked():
            self._file.truncate(_COUNT.itemsize + size * SCORES.itemsize)
            mapped = np.asarray(np.memmap(self._file, np.uint8, "r+"))
        self._count = mapped[: _COUNT.itemsize].view(_COUNT)
        self._ring = mapped[_COUNT.itemsize :].view(SCORES)

    def append(self, scores: np.ndarray, territory: Territory) -> None:
        scores = scores[-self.size :]
        with self._locked():
            if not self._spots_file(territory.key).exists():
                for unused in set(self._folder.glob("*.npy")) - set(self._in_use().values()):
                    unused.unlink()
                with staged(self._spots_file(territory.key), durable=False) as draft:
                    np.save(draft, territory.spots)
            self._ring[(self._count + np.arange(len(scores))) % self.size] = scores
            self._count += len(scores)

    def read(self) -> Recent:
        with self._locked():
            spots = {key: np.load(path) for key, path in self._in_use().items()}
            return Recent(self._ring[: self._count[0]].copy(), spots)

    def _in_use(self) -> dict[int, Path]:
        keys = np.unique(self._ring["territory"][: self._count[0]]).tolist()
        return {key: self._spots_file(key) for key in keys}

    def _spots_file(self, key: int) -> Path:
        return self._folder / f"{key}.npy"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._file, fcntl.LOCK_UN)
