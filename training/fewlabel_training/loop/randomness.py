"""The random numbers of one training step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


class Randomness:
    """Depends only on the seed and the step, so a resumed run draws what an unbroken one would."""

    def __init__(self, seed: int, step: int = 0, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self._rng = np.random.default_rng([seed, step])
        self._generator = torch.Generator(device).manual_seed(int(self._rng.integers(2**62)))

    def positions(self, size: int, count: int) -> np.ndarray:
        """Up to `count` distinct positions in `range(size)`."""
        return self._rng.choice(size, min(count, size), replace=False)

    def uniform(self, shape: Sequence[int], low: float = 0, high: float = 1) -> Tensor:
        draws = torch.rand(shape, generator=self._generator, device=self.device)
        return low + (high - low) * draws

    def around_zero(self, shape: Sequence[int], reach: float) -> Tensor:
        return self.uniform(shape, -reach, reach)

    def normal(self, shape: Sequence[int]) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def integers(self, shape: Sequence[int], below: int) -> Tensor:
        return torch.randint(below, shape, generator=self._generator, device=self.device)


@contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Layers built inside start from `seed`, and torch's global generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
