"""A corpus decoded once into a memory-mapped file, from which batches are drawn."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewlabel_models.atomic import staged
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.progress import Progress
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.training import training_of

_READ_BATCH = 64
_SAMPLE_VALUES = 2**26


class Decoded:
    """Batches come in their modality's form. A finished file at `path` is reused."""

    def __init__(
        self, corpus: Corpus, preprocessor: Preprocessor, path: Path, progress: Progress
    ) -> None:
        self.kind, self.path = corpus.kind, path
        if not path.exists():
            _decode(corpus, preprocessor, path, progress)

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.load(self.path, mmap_mode="r")

    def __getstate__(self) -> dict[str, object]:
        """Another rank maps the file for itself."""
        return {"kind": self.kind, "path": self.path}

    def __len__(self) -> int:
        return len(self._rows)

    def at(self, positions: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
        rows = torch.from_numpy(np.array(self._rows[positions]))
        return training_of(self.kind).batch(rows.to(device))

    def draw(self, count: int, random: Randomness) -> Tensor:
        """Up to `count` distinct items."""
        return self.at(random.positions(len(self), count), random.device)

    def sample(self, count: int, seed: int) -> Tensor:
        """Up to `count` items for statistics; fewer if they would fill more than 256 MB."""
        return self.draw(min(count, _SAMPLE_VALUES // self._rows[0].size), Randomness(seed))


def subset(corpus: Corpus, count: int, seed: int) -> Corpus:
    """Up to `count` items, drawn uniformly and read only when asked for."""
    chosen = np.sort(Randomness(seed).positions(len(corpus), count))
    return replace(corpus, size=len(chosen), read=lambda at: corpus.read(chosen[at].tolist()))


def _decode(corpus: Corpus, preprocessor: Preprocessor, path: Path, progress: Progress) -> None:
    row = partial(training_of(corpus.kind).row, preprocessor)
    first = row(corpus.read([0])[0])
    header = {
        "descr": first.dtype.str,
        "fortran_order": False,
        "shape": (len(corpus), *first.shape),
    }
    with (
        staged(path) as draft,
        draft.open("wb") as file,
        progress.stage(f"Reading the {corpus.kind}s", len(corpus)) as advance,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(corpus), _READ_BATCH):
            inputs = corpus.read(range(start, min(start + _READ_BATCH, len(corpus))))
            file.writelines(row(each).tobytes() for each in inputs)
            advance(len(inputs))
