"""Pretrained backbones: choosing one, loading it and exporting it."""

from pathlib import Path
from typing import Literal, NamedTuple

from tokenizers import Tokenizer
from torch import nn
from transformers import CONFIG_MAPPING
from transformers.utils import logging as transformers_logging

from fewlabel_learning.fitting.settings import NO_BACKBONE
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.modalities.preprocessing import Preprocessing, Preprocessor
from fewlabel_models.modalities.probes import probes
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.encoder import EncoderSpec
from fewlabel_training.backbones.hub import fetch, read_settings
from fewlabel_training.backbones.image_backbone import load_image_backbone
from fewlabel_training.backbones.language import foreign_share
from fewlabel_training.backbones.text_backbone import load_text_backbone
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.export.parity import torch_vectors
from fewlabel_training.quiet import first_line, quietly

DEFAULTS: dict[Kind, str] = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "facebook/dinov2-small",
    "vector": NO_BACKBONE,
}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGE_SAMPLE = 300
MULTILINGUAL_FROM = 0.15

CHECKED_ITEMS: dict[Kind, int] = {"text": 64, "image": 12}


class Backbone(NamedTuple):
    """`module` maps what `preprocessing` makes to (batch, width), as `export_encoder` wants."""

    module: nn.Module
    preprocessing: Preprocessing
    tokenizer: Tokenizer | None


def default_backbone(corpus: Corpus) -> tuple[str, str | None]:
    """The backbone for this pool, and a sentence for the user if it is not the usual one."""
    if corpus.kind == "text":
        share = foreign_share([str(text) for text in corpus.sample(LANGUAGE_SAMPLE, seed=0)])
        if share >= MULTILINGUAL_FROM:
            return MULTILINGUAL, (
                f"At least {share:.0%} of a sample of the texts are not in English, so the "
                f"multilingual backbone {MULTILINGUAL} is used. Choose another with --backbone."
            )
    return DEFAULTS[corpus.kind], None


def load_backbone(name: str, kind: Kind, *, image_size: int | None = None) -> Backbone:
    """Load a Hub model or a folder as an encoder of `kind`.

    No code that comes with the backbone is run, and pickled weights may hold only tensors.
    """
    if kind == "vector":
        raise InvalidInput(f"The backbone {name!r} cannot read vectors. Use `--backbone none`.")
    transformers_logging.disable_progress_bar()
    with quietly():
        root = fetch(name)
        try:
            backbone = _load(root, kind, image_size)
            example = probes(Preprocessor(backbone.preprocessing, backbone.tokenizer))[0]
            torch_vectors(backbone.module.eval(), [example])
        except Exception as error:  # transformers fails on unsuitable files in many ways.
            raise InvalidInput(
                f"The backbone {name!r} cannot be used: {first_line(error)}. "
                f"Pass another as --backbone, such as {DEFAULTS[kind]}."
            ) from error
    return backbone


def _load(root: Path, kind: Kind, image_size: int | None) -> Backbone:
    modules = read_settings(root / "modules.json")
    folder = root / modules[0]["path"] if modules else root
    config = read_settings(folder / "config.json")
    if not config:
        raise InvalidInput("it has no config.json")
    if config.get("model_type") not in CONFIG_MAPPING:
        raise InvalidInput(
            "transformers lacks its architecture, and a backbone's code is never run"
        )
    reads_texts = "vocab_size" in config or "text_config" in config
    reads_images = "vision_config" in config or not reads_texts
    if kind == "text" and reads_texts:
        return Backbone(*load_text_backbone(root, folder))
    if kind == "image" and reads_images:
        return Backbone(*load_image_backbone(folder, image_size), None)
    raise InvalidInput(f"it reads {'texts' if reads_texts else 'images'}, and these are {kind}s")


def export_backbone(
    name: str,
    corpus: Corpus,
    folder: Path,
    *,
    precision: Literal["auto", "fp32"] = "auto",
    image_size: int | None = None,
    progress: Progress = SILENT,
) -> EncoderSpec:
    """Write a base encoder folder. "auto" is int8 if that stays faithful on the corpus."""
    with progress.stage(f"Loading {name}"):
        backbone = load_backbone(name, corpus.kind, image_size=image_size)
    with progress.stage("Exporting the backbone"):
        return export_encoder(
            backbone.module,
            backbone.preprocessing,
            folder,
            samples=corpus.sample(CHECKED_ITEMS[corpus.kind], seed=0),
            backbone=Path(name).resolve().name if Path(name).expanduser().is_dir() else name,
            tokenizer=backbone.tokenizer,
            quantize=precision == "auto",
        )
