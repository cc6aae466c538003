"""A backbone's files and weights, from the Hugging Face Hub or a folder. None of it is code."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    DryRunError,
    GatedRepoError,
    IncompleteSnapshotError,
)
from transformers import PreTrainedModel

from fewlabel_models.errors import InvalidInput, Unavailable
from fewlabel_models.progress import SILENT, Progress
from fewlabel_training.quiet import first_line

SETTINGS = ["*.json", "*.txt", "*.model", "*_Dense/*"]
MODULES = "modules.json"
_WEIGHTS = ("*model*.safetensors", "*pytorch_model*.bin")
WITH_WORDS = ("clip", "siglip")
"""The architectures that put images and texts in one space."""
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def fetch(name: str, progress: Progress = SILENT) -> Path:
    """The folder itself, or a local copy of the Hub model.

    The weights come last. So a copy that has them also has its pooling and preprocessing
    settings, and an interrupted download cannot pass for a model that declares none.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        folder = _settings(name)
        for weights in _WEIGHTS:
            _announce(name, weights, folder.name, progress)
            _download(name, [weights], revision=folder.name)
            if any(folder.glob(weights)):
                break
    except GatedRepoError as error:
        raise Unavailable(
            f"The backbone {name!r} is gated. Accept its terms on its Hugging Face page, then set "
            "HF_TOKEN to a token of that account."
        ) from error
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        raise Unavailable(
            f"The backbone {name!r} is not a folder and could not be downloaded "
            f"({first_line(error)}). Check the name and the network, and set HF_TOKEN for a "
            "private or gated model. Or pass a folder as --backbone; `--backbone none` needs no "
            "download."
        ) from error
    return folder


def _settings(name: str) -> Path:
    """Offline, a copy that another program cached will do, unless its pooling is in doubt."""
    try:
        folder = _download(name, SETTINGS, revision=None)
    except IncompleteSnapshotError as error:
        folder = Path(error.snapshot_path)
    config = read_settings(folder / "config.json")
    if "vocab_size" in config and "num_mel_bins" not in config and not (folder / MODULES).exists():
        try:
            listed = [each.path for each in get_cached_repo_tree(name, revision=folder.name)]
        except CachedRepoTreeNotFoundError:
            listed = [MODULES]
        if MODULES in listed:
            raise Unavailable(f"the cached copy lacks {MODULES}, which may declare its pooling")
    return folder


def _announce(name: str, weights: str, revision: str, progress: Progress) -> None:
    with suppress(DryRunError):  # Offline.
        files = snapshot_download(
            name,
            revision=revision,
            allow_patterns=weights,
            ignore_patterns=OTHER_RUNTIMES,
            dry_run=True,
        )
        if size := sum(each.file_size or 0 for each in files if each.will_download):
            progress.note(
                f"Downloading {name}: {math.ceil(size / 1e6):,} MB, once for all projects."
            )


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
