"""Random transformations of a whole batch at once, each item with its own draw.

Images are (batch, channels, height, width) from 0 to 1. Texts are (batch, tokens) of ids, with
`PADDING` also in place of hidden tokens. Vectors are (batch, columns).
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.loop.randomness import Randomness

_Transformation = Callable[[Tensor, Randomness, float], Tensor]


@dataclass(frozen=True)
class Views:
    """A family of transformations, by the names in `pretrain_settings.VIEWS`.

    The token ids in `protected` are never hidden.
    """

    kind: Kind
    names: Collection[str]
    strength: float = 1.0
    protected: Sequence[int] = ()

    def __call__(self, batch: Tensor, random: Randomness) -> Tensor:
        if not self.protected:
            return self._transform(batch, random)
        kept = torch.isin(batch, batch.new_tensor(self.protected))
        return torch.where(kept, batch, self._transform(batch.masked_fill(kept, PADDING), random))

    def pair(self, batch: Tensor, random: Randomness) -> Tensor:
        """Two independent views of each item: all the first views, then all the second."""
        return self(torch.cat([batch, batch]), random)

    def _transform(self, batch: Tensor, random: Randomness) -> Tensor:
        with torch.autocast(batch.device.type, enabled=False):  # Half precision blurs a warp.
            if self.kind == "image" and {"crop", "tilt"} & set(self.names):
                batch = self._warp(batch, random)
            for name, transform in _TRANSFORMATIONS[self.kind].items():
                if name in self.names:
                    batch = transform(batch, random, self.strength)
        return batch

    def _warp(self, images: Tensor, random: Randomness) -> Tensor:
        """Crop and tilt in one resampling, so that detail is blurred only once."""
        count, _, height, width = images.shape
        crop = self.strength * ("crop" in self.names)
        tilt = self.strength * ("tilt" in self.names)
        zoom = random.uniform((count, 1), -0.35 * crop, 0.1 * crop)
        sides = (zoom + random.around_zero((count, 2), 0.1 * crop)).exp()
        shift = random.around_zero((count, 2), 1) * ((1 - sides).clamp(min=0) + 0.08 * crop)
        angle = random.around_zero((count,), math.radians(10) * tilt)
        cos, sin = angle.cos(), angle.sin()
        rotation = torch.stack([cos, -sin * height / width, sin * width / height, cos], dim=1)
        matrix = torch.cat([rotation.view(count, 2, 2) * sides[:, None], shift[..., None]], dim=2)
        grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _brightness(images: Tensor, random: Randomness, strength: float) -> Tensor:
    gain, gamma = random.around_zero((2, len(images), 1, 1, 1), strength)
    curved = (images.clamp(min=1e-6).log() * (0.6 * gamma).exp()).exp()
    return (curved * (0.4 * gain).exp()).clamp(max=1)


def _erase(images: Tensor, random: Randomness, strength: float) -> Tensor:
    count, _, height, width = images.shape
    rows, columns = (
        (torch.linspace(0, 1, side, device=images.device) - random.uniform((count, 1))).abs()
        < random.uniform((count, 1), 0, 0.25 * strength)
        for side in (height, width)
    )
    box = rows[:, None, :, None] & columns[:, None, None, :]
    return torch.where(box, images.mean(dim=(2, 3), keepdim=True), images)


def _pixel_noise(images: Tensor, random: Randomness, strength: float) -> Tensor:
    level = random.uniform((len(images), 1, 1, 1), 0, 0.1 * strength)
    return (images + level * random.normal(images.shape)).clamp(0, 1)


def _sometimes(changed: Tensor, images: Tensor, random: Randomness, chance: float = 0.5) -> Tensor:
    return torch.where(random.uniform((len(images), 1, 1, 1)) < chance, changed, images)


def _mirror(images: Tensor, random: Randomness, strength: float) -> Tensor:
    return _sometimes(images.flip(3), images, random)


def _turn(images: Tensor, random: Randomness, strength: float) -> Tensor:
    """Any quarter turn of a square image; a half turn of any other."""
    if images.shape[2] == images.shape[3]:
        images = _sometimes(images.rot90(1, (2, 3)), images, random)
    return _sometimes(images.flip(2, 3), images, random)


def _recolour(images: Tensor, random: Randomness, strength: float) -> Tensor:
    count, channels = images.shape[:2]
    tinted = images * random.around_zero((count, channels, 1, 1), 0.3 * strength).exp()
    return _sometimes(tinted.mean(dim=1, keepdim=True), tinted, random, 0.2).clamp(max=1)


def hide_tokens(ids: Tensor, random: Randomness, share: float) -> Tensor:
    """Hide each token with chance `share`, but never all of a text."""
    draws = random.uniform(ids.shape).masked_fill(ids == PADDING, -1)
    return ids.masked_fill(draws < draws.amax(dim=1, keepdim=True).clamp(max=share), PADDING)


def _drop(ids: Tensor, random: Randomness, strength: float) -> Tensor:
    return hide_tokens(ids, random, 0.4 * strength)


def _span(ids: Tensor, random: Randomness, strength: float) -> Tensor:
    present = ids != PADDING
    lengths = present.sum(dim=1, keepdim=True)
    kept = (lengths * random.uniform(lengths.shape, 1 - 0.45 * strength, 1)).ceil()
    start = (random.uniform(lengths.shape) * (lengths - kept + 1)).floor()
    rank = present.cumsum(dim=1) - 1
    return ids.masked_fill((rank < start) | (rank >= start + kept), PADDING)


def _swap(vectors: Tensor, random: Randomness, strength: float) -> Tensor:
    """Take some columns from other rows (SCARF, Bahri et al. 2022), which suits any units."""
    others = vectors.gather(0, random.integers(vectors.shape, len(vectors)))
    return torch.where(random.uniform(vectors.shape) < 0.2 * strength, others, vectors)


def _column_noise(vectors: Tensor, random: Randomness, strength: float) -> Tensor:
    spread = vectors.std(dim=0, correction=0)
    return vectors + 0.15 * strength * spread * random.normal(vectors.shape)


_TRANSFORMATIONS: dict[Kind, dict[str, _Transformation]] = {
    "image": {
        "mirror": _mirror,
        "turn": _turn,
        "brightness": _brightness,
        "recolour": _recolour,
        "erase": _erase,
        "noise": _pixel_noise,
    },
    "text": {"crop": _span, "drop": _drop},
    "vector": {"swap": _swap, "noise": _column_noise},
}
