"""Small networks for each kind of input, sized to train on a CPU.

Each is built from a sample of the pool, in its modality's form, and maps a batch to
(batch, width).
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.networks.whitening import PatchFilters, whiten_vectors

WIDTH = 256
_LAST_MAP_SIDE = 4
_LAST_CHANNELS = 128
_FIRST_CHANNELS = 32


class ImageNetwork(nn.Module):
    """Convolutions that halve the image down to a map of at most 4 x 4, then a dense layer.

    `lower` ends at the map of at most 8 x 8, or at the only map of a tiny image.
    """

    def __init__(self, sample: Tensor, whitening: WhiteningName) -> None:
        super().__init__()
        stride = 2 if min(sample.shape[2:]) >= 16 else 1
        height, width = (side // stride for side in sample.shape[2:])
        channels = [_LAST_CHANNELS]
        while max(height, width) > _LAST_MAP_SIDE or len(channels) < 2:
            height, width = -(-height // 2), -(-width // 2)
            channels.insert(0, max(_FIRST_CHANNELS, channels[0] // 2))
        stem = PatchFilters(
            sample, whitening, size=stride + 2, filters=channels[0], stride=stride, padding=1
        )
        stages = [
            nn.Sequential(_convolution(before, after, stride=2), _convolution(after, after))
            for before, after in pairwise(channels)
        ]
        lower = max(1, len(stages) - 1)
        self.lower = nn.Sequential(
            stem, _ChannelsLast(), nn.BatchNorm2d(channels[0]), nn.ReLU(), *stages[:lower]
        )
        self.upper = nn.Sequential(
            *stages[lower:], nn.Flatten(), dense(_LAST_CHANNELS * height * width, WIDTH)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.upper(self.lower(images))


class _ChannelsLast(nn.Module):
    """The memory layout in which convolutions train fastest."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.contiguous(memory_format=torch.channels_last) if self.training else maps


class TextNetwork(nn.Module):
    """A weighted mean of token embeddings, in which rare tokens start with more weight (IDF)."""

    def __init__(self, sample: Tensor, vocabulary: int) -> None:
        super().__init__()
        texts_with = sum(
            (torch.bincount(row[row != PADDING].unique(), minlength=vocabulary) for row in sample),
            start=torch.zeros(vocabulary),
        )
        self.rarity = nn.Parameter(((len(sample) + 2) / (texts_with + 1)).log().log())
        self.embeddings = nn.Parameter(torch.randn(vocabulary, WIDTH) / WIDTH**0.5)

    def forward(self, ids: Tensor) -> Tensor:
        known = ids.clamp(min=0)
        weights = self.rarity[known].exp() * (ids != PADDING)
        weights = weights / weights.square().sum(dim=1, keepdim=True).sqrt()
        return (weights[:, None] @ nn.functional.embedding(known, self.embeddings))[:, 0]


class VectorNetwork(nn.Module):
    """Two dense layers on the whitened vector."""

    def __init__(self, sample: Tensor, whitening: WhiteningName) -> None:
        super().__init__()
        self.whitening = whiten_vectors(sample, whitening)
        columns = self.whitening(sample[:1]).shape[1]
        self.layers = nn.Sequential(dense(columns, WIDTH), dense(WIDTH, WIDTH))

    def forward(self, vectors: Tensor) -> Tensor:
        with torch.autocast(vectors.device.type, enabled=False):
            whitened = self.whitening(vectors)
        return self.layers(whitened)


def dense(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU())


def _convolution(before: int, after: int, *, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )
