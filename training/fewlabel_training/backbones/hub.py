"""A backbone's files and weights, from the Hugging Face Hub or a folder. None of it is code."""

import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import PreTrainedModel

from fewlabel_models.errors import InvalidInput, Unavailable
from fewlabel_training.quiet import first_line

SETTINGS = ["*.json", "*.txt", "*.model", "*_Dense/*"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def fetch(name: str) -> Path:
    """The folder itself, or a local copy of the Hub model.

    The weights come last. So a copy that has them also has its pooling and preprocessing
    settings, and an interrupted download cannot pass for a model that declares none.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        folder = _download(name, SETTINGS, revision=None)
        _download(name, ["*model*.safetensors"], revision=folder.name)
        if not any(folder.glob("*.safetensors")):
            _download(name, ["*pytorch_model*.bin"], revision=folder.name)
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        raise Unavailable(
            f"The backbone {name!r} is not a folder and could not be downloaded "
            f"({first_line(error)}). Check the name and the network, or pass a folder as "
            "--backbone. `--backbone none` needs no download."
        ) from error
    return folder


def _download(name: str, patterns: list[str], revision: str | None) -> Path:
    return Path(
        snapshot_download(
            name, revision=revision, allow_patterns=patterns, ignore_patterns=OTHER_RUNTIMES
        )
    )


def read_settings(path: Path) -> Any:
    """A JSON file's content; empty if the backbone has no such file."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def load_weights(model_class: Any, folder: Path) -> PreTrainedModel:
    """Load in float32, refusing a model that transformers would finish with random weights."""
    model, report = model_class.from_pretrained(
        folder,
        dtype=torch.float32,
        trust_remote_code=False,
        weights_only=True,
        attn_implementation="eager",  # A config could otherwise name a kernel to download.
        output_loading_info=True,
    )
    unused = ("pooler.dense", "mask_token")
    missing = sorted(key for key in report["missing_keys"] if not any(u in key for u in unused))
    if missing:
        raise InvalidInput(f"its files lack {len(missing)} weights, such as {missing[0]}")
    return model
