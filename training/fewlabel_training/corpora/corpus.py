"""The inputs that may shape an encoder's weights, read on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel_models.errors import Conflict
from fewlabel_models.modalities.inputs import Input, Kind


class OnlyReserved(Conflict):
    """Nothing is left to learn from, once reserved items and their near-copies are left out."""


@dataclass(frozen=True)
class Corpus:
    """`read` maps positions in `range(size)` to inputs. `fingerprint` changes when they do."""

    kind: Kind
    size: int
    read: Callable[[Sequence[int]], list[Input]]
    fingerprint: str

    def __len__(self) -> int:
        return self.size

    def sample(self, count: int, seed: int) -> list[Input]:
        """Up to `count` distinct inputs, drawn uniformly."""
        rng = np.random.default_rng(seed)
        return self.read(rng.choice(self.size, min(count, self.size), replace=False).tolist())
