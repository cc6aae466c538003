"""Reconstruction ICA (Le et al. 2011), as in the UFLDL self-taught learning exercise.

It is trained by Adam on batches, where the exercise uses L-BFGS on one fixed set of patches.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.networks.whitening import (
    FILTER_RIDGE,
    PatchFilters,
    random_patches,
    whiten_vectors,
)
from fewlabel_training.objectives.base import Objective, Setup

LARGEST_SIDE = 32
"""Features grow with an image's area, so RICA shrinks images further than the networks do."""

_IMAGE_FILTERS = 32
_MAX_VECTOR_FILTERS = 1024
_PATCHES_PER_IMAGE = 4


def rica_loss(weights: Tensor, inputs: Tensor, *, sparsity: float, epsilon: float) -> Tensor:
    """λ‖Wx‖₁ + ½‖WᵀWx − x‖², averaged over the rows x of `inputs`, with |a| as √(a² + ε).

    `weights` is W, of shape (filters, columns).
    """
    activations = inputs @ weights.T
    penalty = (activations.square() + epsilon).sqrt().sum(dim=1)
    error = (activations @ weights - inputs).square().sum(dim=1)
    return (sparsity * penalty + error / 2).mean()


class PooledFilters(nn.Module):
    """Each filter over the whole image, then the root of the sum of squares in each window.

    Filters and windows too large for the images are shrunk in proportion.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        rica, side = setup.settings.rica, min(setup.sample.shape[2:])
        size = min(rica.filter_size, side // 2)
        self.window = min(rica.pool_size, max(1, (side - size + 1) // 2))
        self.epsilon = rica.epsilon
        self.filters = PatchFilters(
            setup.sample, setup.whitening, size=size, filters=rica.filters or _IMAGE_FILTERS
        )
        self.linear = self.filters.linear

    def training_rows(self, images: Tensor, random: Randomness) -> Tensor:
        patches = random_patches(images, self.filters.size, _PATCHES_PER_IMAGE, random)
        return self.filters.whitening(patches)

    def forward(self, images: Tensor) -> Tensor:
        energy = functional.avg_pool2d(self.filters(images).square(), self.window, ceil_mode=True)
        return (energy * self.window**2 + self.epsilon).sqrt().flatten(1)


class DenseFilters(nn.Module):
    """Wx, with its positive and negative parts apart so that a linear head can use |Wx| too."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.whitening = whiten_vectors(setup.sample, setup.whitening, FILTER_RIDGE)
        columns = self.whitening(setup.sample[:1]).shape[1]
        filters = setup.settings.rica.filters or min(2 * columns, _MAX_VECTOR_FILTERS)
        self.linear = nn.Linear(columns, filters, bias=False)

    def training_rows(self, vectors: Tensor, random: Randomness) -> Tensor:
        return self.whitening(vectors)

    def forward(self, vectors: Tensor) -> Tensor:
        activations = self.linear(self.whitening(vectors))
        return torch.cat([activations, -activations], dim=1).relu()


class Rica(Objective):
    encoder: PooledFilters | DenseFilters
    learning_rate = 1e-2
    distributed = False  # One small matrix: there is no network to share.

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.encoder = (PooledFilters if setup.sample.ndim == 4 else DenseFilters)(setup)
        self.settings = setup.settings.rica

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        with torch.autocast(batch.device.type, enabled=False):
            # Rows of unit length, as in the exercise, let one λ and one ε suit any data.
            return rica_loss(
                self.encoder.linear.weight,
                functional.normalize(self.encoder.training_rows(batch, random), dim=1),
                sparsity=self.settings.sparsity,
                epsilon=self.settings.epsilon,
            )
