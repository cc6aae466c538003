"""Pretrained backbones: loading one and exporting it."""

from pathlib import Path
from typing import Literal

from torch import nn
from transformers import CONFIG_MAPPING
from transformers.utils import logging as transformers_logging

from fewlabel_learning.fitting.settings import name_and_variant
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import KINDS, Kind, modality_of
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.encoder import EncoderSpec
from fewlabel_training.backbones.hub import WITH_WORDS, fetch, read_settings
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.export.export_cache import HAS_WORDS
from fewlabel_training.export.fusion import transformer_configs
from fewlabel_training.export.parity import torch_vectors
from fewlabel_training.modalities.training import training_of
from fewlabel_training.quiet import first_line, quietly


def load_backbone(
    name: str, kind: Kind, image_size: int | None = None, progress: Progress = SILENT
) -> tuple[nn.Module, Preprocessor]:
    """Load a Hub model or a folder as an encoder of `kind`.

    No code that comes with the backbone is run, and pickled weights may hold only tensors.
    """
    transformers_logging.disable_progress_bar()
    with quietly():
        model, variant = name_and_variant(name)
        root = fetch(model, progress)
        try:
            module, preprocessor = _load(root, kind, image_size, variant)
            torch_vectors(module.eval(), preprocessor.probes()[:1])
        except Exception as error:  # transformers fails on unsuitable files in many ways.
            raise InvalidInput(
                f"The backbone {name!r} cannot be used: {first_line(error)}. "
                f"Pass another as --backbone, such as {modality_of(kind).backbones[0]}."
            ) from error
    return module, preprocessor


def _load(
    root: Path, kind: Kind, image_size: int | None, variant: str
) -> tuple[nn.Module, Preprocessor]:
    modules = read_settings(root / "modules.json")
    folder = root / modules[0]["path"] if modules else root
    config = read_settings(folder / "config.json")
    if not config:
        raise InvalidInput("it has no config.json")
    if "pretrained_cfg" in config or config.get("model_type") == "timm_wrapper":
        raise InvalidInput("it is a timm model, and only those of transformers can be loaded")
    if config.get("model_type") not in CONFIG_MAPPING:
        raise InvalidInput(
            "transformers lacks its architecture, and a backbone's code is never run"
        )
    if not training_of(kind).suits(config):
        suited = next(other for other in KINDS if training_of(other).suits(config))
        raise InvalidInput(f"it reads {suited}s, and these are {kind}s")
    return training_of(kind).load(root, folder, image_size, variant)


def short_name(name: str) -> str:
    """A folder's own name, so that no path of this machine goes into a bundle."""
    model = Path(name_and_variant(name)[0]).expanduser()
    return Path(name).resolve().name if model.is_dir() else name


def export_backbone(
    name: str,
    corpus: Corpus,
    folder: Path,
    *,
    precision: Literal["auto", "fp32"] = "auto",
    image_size: int | None = None,
    exact_copy: Path | None = None,
    progress: Progress = SILENT,
) -> EncoderSpec:
    """Write a base encoder folder. "auto" is int8 if that stays faithful on the corpus."""
    with progress.stage(f"Loading {name}"):
        module, preprocessor = load_backbone(name, corpus.kind, image_size, progress)
        preprocessor.spec = preprocessor.spec.uncropped()
    with progress.stage("Exporting the backbone"):
        spec = export_encoder(
            module,
            preprocessor,
            folder,
            samples=corpus.sample(modality_of(corpus.kind).checked_items, seed=0),
            backbone=short_name(name),
            quantize=precision == "auto",
            exact_copy=exact_copy,
        )
    if not modality_of(corpus.kind).reads_words and any(
        getattr(config, "model_type", None) in WITH_WORDS for config in transformer_configs(module)
    ):
        (folder / HAS_WORDS).touch()
    return spec
