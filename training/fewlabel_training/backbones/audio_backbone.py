"""Whisper's encoder, run on a clip's own length instead of on 30 padded seconds."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.audio import DECADES, QUIETEST, AudioSpec
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_training.backbones.hub import load_weights

ALL_LAYERS = "all-layers"
_MARGINS = 4800, 16_000  # Whisper was trained on words with silence around them.
_HEARD_DECADES = 3  # Of power below the loudest moment, down to which a moment counts.


class WhisperFeatures(nn.Module):
    """Levels (batch, 1, bands, frames) to the mean over time of the last layer, or of each.

    The last knows words. The earlier ones know more of how something sounds. A moment counts by
    its loudness, or else the mean would mostly tell how much silence a clip has. The last
    layer also gives its course: the start of the sound less its end.
    """

    def __init__(self, encoder: Any, all_layers: bool) -> None:
        super().__init__()
        self.encoder, self.all_layers = encoder, all_layers

    def forward(self, levels: Tensor) -> Tensor:
        own = self.encoder
        features = (levels[:, 0] * DECADES + QUIETEST + 4) / 4
        states = functional.gelu(own.conv2(functional.gelu(own.conv1(features)))).transpose(1, 2)
        states, means = states + own.embed_positions.weight[: states.shape[1]], []
        decades = (levels[:, 0, :, ::2] * DECADES * math.log(10)).logsumexp(1) / math.log(10)
        weights = (1 + (decades - decades.amax(1, keepdim=True)) / _HEARD_DECADES).relu()
        weights = (weights / weights.sum(1, keepdim=True))[:, :, None]
        for layer in own.layers:
            states = layer(states, None)
            means.append((functional.layer_norm(states, (own.config.d_model,)) * weights).sum(1))
        weighted = own.layer_norm(states) * weights
        course = torch.cos(math.pi * (weights.cumsum(1) - weights / 2))
        last = torch.cat([weighted.sum(1), (weighted * course).sum(1)], dim=1)
        if not self.all_layers:
            return last
        return torch.cat([functional.normalize(each, dim=1) for each in (*means[:-1], last)], dim=1)


def load_audio_backbone(folder: Path, variant: str) -> tuple[nn.Module, Preprocessor]:
    model = load_weights(AutoModel, folder)
    if model.config.model_type != "whisper" or variant not in ("", ALL_LAYERS):
        raise InvalidInput(f"only a Whisper model can be loaded, as NAME or NAME#{ALL_LAYERS}")
    frames = min(AudioSpec().frames, 2 * model.config.max_source_positions)
    spec = AudioSpec(bands=model.config.num_mel_bins, frames=frames, margins=_MARGINS)
    return WhisperFeatures(model.get_encoder(), bool(variant)), Preprocessor(spec)
