"""The frozen last layers that turn a network's activations into the base vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_training.loop.randomness import seeded_weights
from fewlabel_training.networks.scratch import ImageNetwork
from fewlabel_training.networks.whitening import Centre

_THUMBNAIL_SIDE = 32
_TOP_WEIGHT = 0.5
_AXES = 128
_LEVELLING = 0.3


@torch.no_grad()
def apply(module: nn.Module, sample: Tensor) -> Tensor:
    """`module(sample)` in small batches, which keeps memory level."""
    return torch.cat([module(batch) for batch in sample.split(128)])


def centred(module: nn.Module, sample: Tensor) -> nn.Module:
    """Rectified activations share a large common part, which would make every cosine near 1."""
    return nn.Sequential(module, Centre(apply(module, sample)))


def base_vector(network: nn.Module, sample: Tensor) -> nn.Module:
    """What is served of a network that was trained without labels."""
    if not isinstance(network, ImageNetwork):
        return centred(network, sample)
    depths = TwoDepths(network, sample)
    return nn.Sequential(depths, PrincipalAxes(apply(depths, sample)))


class TwoDepths(nn.Module):
    """An image network's output beside its middle map.

    The output learns to ignore whatever the views change, and loses some of what tells classes
    apart along with it. The map still says what is where.
    """

    def __init__(self, network: ImageNetwork, sample: Tensor) -> None:
        super().__init__()
        self.lower = network.lower
        maps = apply(self.lower, sample[:512])
        self.middle, self.top = centred(nn.Flatten(), maps), centred(network.upper, maps)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.lower(images)
        middle, top = (functional.normalize(part(maps), dim=1) for part in (self.middle, self.top))
        return torch.cat([middle, _TOP_WEIGHT * top], dim=1)


class PrincipalAxes(nn.Module):
    """Projects on the leading principal axes of `sample`, with the strongest ones toned down."""

    axes: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.centre = Centre(sample)
        with seeded_weights(0):
            _, strengths, axes = torch.svd_lowrank(self.centre(sample), min(_AXES, len(sample)))
        levelled = strengths.clamp(min=0.01 * float(strengths[0]) + 1e-6) ** _LEVELLING
        self.register_buffer("axes", axes / levelled)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.centre(vectors) @ self.axes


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

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.window = [-(-side // _THUMBNAIL_SIDE) for side in sample.shape[2:]]

    def forward(self, images: Tensor) -> Tensor:
        return functional.avg_pool2d(images, self.window).flatten(1)


class Concatenated(nn.Module):
    """The input and the learned features side by side, with equal weight."""

    def __init__(self, *parts: nn.Module) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, batch: Tensor) -> Tensor:
        return torch.cat([functional.normalize(part(batch), dim=1) for part in self.parts], dim=1)
