"""Learning from sounds. A batch is (batch, 1, bands, frames) of levels, like a grey image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.modalities.audio import DECADES, AudioSpec, stretched
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.modalities.sound_files import decode_sound
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.image import TRAINING as IMAGES
from fewlabel_training.modalities.training import TrainableBackbone, Training
from fewlabel_training.networks.scratch import ImageNetwork

_SIDE = 32
_WINDOW_FRAMES = 500
_TUNED_FRAMES = 300


def _moved(levels: Tensor, tempo: Tensor, later: Tensor, higher: Tensor) -> Tensor:
    """Each of the three is (batch,), in halves of a side."""
    rows = (1 + tempo, 0 * tempo, later, 0 * tempo, 1 + 0 * tempo, higher)
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(levels.shape), False)
    return functional.grid_sample(levels, grid, padding_mode="border", align_corners=False)


def _shift(levels: Tensor, random: Randomness, strength: float) -> Tensor:
    by = random.around_zero((len(levels),), 0.3 * strength)
    return _moved(levels, 0 * by, by, 0 * by)


def _tempo(levels: Tensor, random: Randomness, strength: float) -> Tensor:
    by = random.around_zero((len(levels),), 0.25 * strength)
    return _moved(levels, by, 0 * by, 0 * by)


def _pitch(levels: Tensor, random: Randomness, strength: float) -> Tensor:
    by = random.around_zero((len(levels),), 0.08 * strength)
    return _moved(levels, 0 * by, 0 * by, by)


def _gain(levels: Tensor, random: Randomness, strength: float) -> Tensor:
    """Louder or quieter by a smooth curve over the bands, as through another microphone."""
    knots = random.around_zero((len(levels), 1, 4, 1), strength / DECADES)
    return levels + functional.interpolate(knots, (levels.shape[2], 1), mode="bilinear")


def _noise(levels: Tensor, random: Randomness, strength: float) -> Tensor:
    """A hiss that is at least 25 decibels below the loudest part."""
    below = random.uniform((len(levels), 1, 1, 1), 6 - 3.5 * min(1, strength), 6)
    hiss = (
        levels.amax(dim=(2, 3), keepdim=True)
        + (0.3 * random.normal(levels.shape) - below) / DECADES
    )
    return torch.maximum(levels, hiss)


class _AsItIs(TrainableBackbone):
    def forward(self, batch: Tensor) -> Tensor:
        return self.backbone(batch)


class AudioTraining(Training):
    transformations = {
        "tempo": _tempo,
        "pitch": _pitch,
        "shift": _shift,
        "gain": _gain,
        "noise": _noise,
        "erase": IMAGES.transformations["erase"],
    }
    trainable = _AsItIs

    def suits(self, config: dict[str, Any]) -> bool:
        return bool({"num_mel_bins", "conv_stride"} & config.keys())

    def load(
        self, root: Path, folder: Path, size: int | None, variant: str
    ) -> tuple[nn.Module, Preprocessor]:
        from fewlabel_training.backbones.audio_backbone import load_audio_backbone  # Slow.

        return load_audio_backbone(folder, variant)

    def preprocessor(
        self, corpus: Corpus, seed: int, size: int | None = None, largest: int | None = None
    ) -> Preprocessor:
        return Preprocessor(AudioSpec(bands=_SIDE, frames=_WINDOW_FRAMES, stretch_to=_SIDE))

    def network(self, reading: Preprocessor, sample: Tensor, whitening: WhiteningName) -> nn.Module:
        return ImageNetwork(sample, whitening)

    def fingerprint(self, inputs: Sequence[bytes]) -> np.ndarray:
        spec = AudioSpec(bands=16)
        return np.array([stretched(spec.spectrogram(decode_sound(e)), 16).ravel() for e in inputs])

    def row(self, reading: Preprocessor[AudioSpec], content: bytes) -> np.ndarray:
        """For a backbone, which takes any length, a short sound is repeated and a long one cut."""
        levels = reading(content).tensor[0]
        return levels.take(range(reading.spec.stretch_to or _TUNED_FRAMES), axis=2, mode="wrap")


TRAINING = AudioTraining()
