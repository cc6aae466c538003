"""Learning from images. A batch is (batch, channels, height, width), from 0 to 1."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.modalities.image import ImageSpec
from fewlabel_models.modalities.image_files import decode_image
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.training import TrainableBackbone, Training, training_of
from fewlabel_training.networks.scratch import ImageNetwork

_LARGEST_SIDE = 64
_SMALLEST_SIDE = 4
_IMAGES_INSPECTED = 1000
_GREY_TOLERANCE = 8
_THUMBNAIL_SIDE = 12


def _warp(images: Tensor, random: Randomness, crop: float, tilt: float) -> Tensor:
    """Crop and tilt in one resampling, so that detail is blurred only once."""
    count, _, height, width = images.shape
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


class _Normalizing(TrainableBackbone):
    black: Tensor
    white: Tensor

    def __init__(self, backbone: nn.Module, preprocessor: Preprocessor[ImageSpec]) -> None:
        super().__init__(backbone, preprocessor)
        for name, level in (("black", 0), ("white", 255)):
            pixel = preprocessor.spec.normalize(np.full((preprocessor.spec.channels, 1, 1), level))
            self.register_buffer(name, torch.from_numpy(pixel))

    def forward(self, batch: Tensor) -> Tensor:
        return self.backbone(self.black + batch * (self.white - self.black))


class ImageTraining(Training):
    transformations = {
        "mirror": _mirror,
        "turn": _turn,
        "brightness": _brightness,
        "recolour": _recolour,
        "erase": _erase,
        "noise": _pixel_noise,
    }
    trainable = _Normalizing

    def suits(self, config: dict[str, Any]) -> bool:
        others = (training_of(each).suits(config) for each in ("text", "audio"))
        return "vision_config" in config or not any(others)

    def load(
        self, root: Path, folder: Path, size: int | None, variant: str
    ) -> tuple[nn.Module, Preprocessor]:
        from fewlabel_training.backbones.image_backbone import load_image_backbone  # Slow.

        return load_image_backbone(folder, size)

    def preprocessor(
        self, corpus: Corpus, seed: int, size: int | None = None, largest: int | None = None
    ) -> Preprocessor:
        """Images keep their usual shape."""
        shapes, coloured, largest = [], False, largest or _LARGEST_SIDE
        for position in np.random.default_rng(seed).choice(
            len(corpus), min(len(corpus), _IMAGES_INSPECTED), replace=False
        ):
            image = decode_image(cast(bytes, corpus.read([int(position)])[0]), at_least=largest)
            shapes.append((image.height, image.width))
            image.thumbnail((largest, largest))
            coloured |= bool(np.ptp(np.asarray(image), axis=2).max() > _GREY_TOLERANCE)
        usual = np.median(shapes, axis=0)
        longer = size or min(usual.max(), largest)
        height, width = (max(_SMALLEST_SIDE, round(side * longer / usual.max())) for side in usual)
        return Preprocessor(ImageSpec(height=height, width=width, channels=3 if coloured else 1))

    def network(self, reading: Preprocessor, sample: Tensor, whitening: WhiteningName) -> nn.Module:
        return ImageNetwork(sample, whitening)

    def fingerprint(self, inputs: Sequence[bytes]) -> np.ndarray:
        images = (decode_image(data, at_least=8 * _THUMBNAIL_SIDE) for data in inputs)
        small = [each.resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR) for each in images]
        return np.array(small, np.float32).reshape(len(inputs), -1) / 255

    def row(self, reading: Preprocessor[ImageSpec], content: bytes) -> np.ndarray:
        return reading.spec.pixels(content)

    def batch(self, rows: Tensor) -> Tensor:
        return rows / 255

    def augment(
        self, batch: Tensor, random: Randomness, names: Collection[str], strength: float
    ) -> Tensor:
        if {"crop", "tilt"} & set(names):
            batch = _warp(batch, random, strength * ("crop" in names), strength * ("tilt" in names))
        return super().augment(batch, random, names, strength)


TRAINING = ImageTraining()
