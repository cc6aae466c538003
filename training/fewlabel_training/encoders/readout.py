"""The frozen last layers that turn a network's activations into the base vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_training.encoders.whitening import Centre

_THUMBNAIL_SIDE = 32


@torch.no_grad()
def apply(module: nn.Module, sample: Tensor) -> Tensor:
    """`module(sample)` in small batches, which keeps memory level."""
    return torch.cat([module(batch) for batch in sample.split(128)])


def centred(module: nn.Module, sample: Tensor) -> nn.Module:
    """Rectified activations share a large common part, which would make every cosine near 1."""
    return nn.Sequential(module, Centre(apply(module, sample)))


class KeepLength(nn.Module):
    """Appends a constant as large as the usual vector is long.

    Scaling to unit length would otherwise merge a faint reading with a strong one in the same
    direction, and leave a single column with only its sign.
    """

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.constant = float(sample.norm(dim=1).median()) or 1.0

    def forward(self, vectors: Tensor) -> Tensor:
        return functional.pad(vectors, (0, 1), value=self.constant)


class Thumbnail(nn.Module):
    """An image's pixels as a vector, averaged down to about 32 on a side."""

    def forward(self, images: Tensor) -> Tensor:
        window = [-(-side // _THUMBNAIL_SIDE) for side in images.shape[2:]]
        return functional.avg_pool2d(images, window).flatten(1)


class Concatenated(nn.Module):
    """The input and the learned features side by side, with equal weight."""

    def __init__(self, *parts: nn.Module) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, batch: Tensor) -> Tensor:
        return torch.cat([functional.normalize(part(batch), dim=1) for part in self.parts], dim=1)
