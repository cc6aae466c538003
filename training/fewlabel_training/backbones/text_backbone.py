"""A Hugging Face text encoder, with the pooling that its sentence-transformers files declare."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.modalities.text import TextSpec
from fewlabel_training.backbones.hub import WITH_WORDS, load_weights, read_settings
from fewlabel_training.backbones.prompts import prompt_of

MAX_TOKENS = 1024
"""Attention's cost grows with the square of the length, so longer limits are cut to this."""


def _weighted_mean(states: torch.Tensor) -> torch.Tensor:
    weights = torch.ones_like(states[:, :, :1]).cumsum(1)
    return (states * weights).sum(1) / weights.sum(1)


# Each maps (batch, tokens, width) to (batch, width). Several are concatenated in this order.
POOLINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.amax(1),
    "mean": lambda states: states.mean(1),
    "mean_sqrt_len_tokens": lambda states: states.sum(1) / torch.ones_like(states).sum(1).sqrt(),
    "weightedmean": _weighted_mean,
    "lasttoken": lambda states: states[:, -1],
}
OLDER_NAMES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}


class TokenStates(nn.Module):
    """Unpadded ids (batch, tokens) to (batch, tokens, width). No mask is needed."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids).last_hidden_state


class TextTower(TokenStates):
    """The text side of an image-and-text model, which pools for itself.

    SigLIP was trained on texts filled up with `filling`, and reads its summary at the last place.
    """

    filling: torch.Tensor

    def __init__(self, model: PreTrainedModel, filling: list[int]) -> None:
        super().__init__(model)
        self.register_buffer("filling", torch.tensor([filling], dtype=torch.int64))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        model: Any = self.model
        if length := self.filling.shape[1]:
            ids = torch.cat([ids, self.filling], dim=1)[:, :length]
        return model.get_text_features(input_ids=ids).pooler_output


class Pooling(nn.Module):
    def __init__(self, modes: list[str], skipped_tokens: int = 0) -> None:
        super().__init__()
        self.poolings = [POOLINGS[mode] for mode in modes]
        self.skipped_tokens = skipped_tokens

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if self.skipped_tokens:
            states = states[:, self.skipped_tokens :]
        return torch.cat([pool(states) for pool in self.poolings], dim=1)


class Normalize(nn.Module):
    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(vectors, dim=1)


def load_text_backbone(root: Path, folder: Path) -> tuple[nn.Module, Preprocessor]:
    """`folder` holds the transformer and `root` the files of sentence-transformers, if any.

    Without those, tokens are averaged; a causal language model gives its last token.
    """
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    is_encoder = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING  # Picks T5's encoder alone.
    model = load_weights(AutoModelForTextEncoding if is_encoder else AutoModel, folder)
    # SigLIP's own tokenizer class needs another library, and its file says the same.
    is_siglip = config.model_type == "siglip"
    reader: Any = PreTrainedTokenizerFast if is_siglip else AutoTokenizer
    wrapper = reader.from_pretrained(folder, trust_remote_code=False)
    tokenizer = wrapper.backend_tokenizer
    if tokenizer.get_vocab_size() <= len(wrapper.all_special_tokens):
        raise InvalidInput("it has no tokenizer files")

    declared = read_settings(folder / "sentence_bert_config.json")
    limit = declared.get("max_seq_length") or wrapper.model_max_length
    spec = TextSpec.whole(
        min(limit, _positions(model), MAX_TOKENS),
        lowercase=declared.get("do_lower_case", False),
        prefix=prompt_of(root),
    )

    if config.model_type in WITH_WORDS:
        filling = [wrapper.pad_token_id] * spec.max_tokens if is_siglip else []
        return TextTower(model, filling), Preprocessor(spec, tokenizer)
    if hasattr(config, "vision_config"):
        raise InvalidInput(f"the text side of a {config.model_type} model is not supported")
    layers = [
        _layer(entry["type"], root / entry["path"], spec, tokenizer)
        for entry in list(read_settings(root / "modules.json"))[1:]
    ]
    is_causal = any(name.endswith("ForCausalLM") for name in config.architectures or ())
    layers = layers or [Pooling(["lasttoken" if is_causal else "mean"])]
    return nn.Sequential(TokenStates(model), *layers), Preprocessor(spec, tokenizer)


def _positions(model: PreTrainedModel) -> int:
    """How many tokens the model has positions for. RoBERTa's start after its padding id."""
    count = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    if count is None or count < 0:
        return MAX_TOKENS
    return count if padding is None else count - padding - 1


def _layer(class_path: str, folder: Path, spec: TextSpec, tokenizer: Tokenizer) -> nn.Module:
    """Our own equivalent of a module in `modules.json`. The class it names is never imported."""
    settings = read_settings(folder / "config.json")
    match class_path.split("."):
        case ["sentence_transformers", *_, "Pooling"]:
            skipped = 0
            if spec.prefix and not settings.get("include_prompt", True):
                specials = tokenizer.encode(spec.prefix).special_tokens_mask
                skipped = len(specials) - specials[-1]
            return Pooling(_pooling_modes(settings), skipped)
        case ["sentence_transformers", *_, "Dense"]:
            return _dense(settings, folder)
        case ["sentence_transformers", *_, "Normalize"]:
            return Normalize()
    raise InvalidInput(f"its module {class_path} is not supported")


def _pooling_modes(settings: dict[str, Any]) -> list[str]:
    modes = settings.get("pooling_mode") or [
        mode for mode in POOLINGS if settings.get(f"pooling_mode_{OLDER_NAMES.get(mode, mode)}")
    ]
    if not modes:
        raise InvalidInput("its pooling settings are missing")
    return [modes] if isinstance(modes, str) else modes


def _dense(settings: dict[str, Any], folder: Path) -> nn.Module:
    activations = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in activations or settings.get("use_residual"):
        raise InvalidInput(f"the layer in {folder.name} is not a plain dense one")
    if (folder / "model.safetensors").is_file():
        weights = safetensors.torch.load_file(folder / "model.safetensors")
    else:
        weights = torch.load(folder / "pytorch_model.bin", map_location="cpu", weights_only=True)
    linear = nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
    linear.load_state_dict({key.removeprefix("linear."): value for key, value in weights.items()})
    return nn.Sequential(linear, activations[activation]())
