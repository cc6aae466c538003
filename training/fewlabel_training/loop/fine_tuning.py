"""Training a backbone, or the from-scratch network, end to end on the labels."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import FineTuneSettings
from fewlabel_learning.fitting.settings import NO_BACKBONE
from fewlabel_models.errors import Conflict
from fewlabel_models.modalities.preprocessing import PADDING, ImageSpec, Preprocessor, TextSpec
from fewlabel_models.progress import SILENT, Progress
from fewlabel_training.backbones.pretrained import CHECKED_ITEMS, load_backbone
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.corpora.decoded import Decoded, subset
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.loop.checkpoints import run_folder
from fewlabel_training.loop.pretraining import SAMPLE, PretrainResult, examine
from fewlabel_training.loop.randomness import Randomness, seeded_weights
from fewlabel_training.loop.training_loop import Budget, train
from fewlabel_training.networks import readout
from fewlabel_training.networks.scratch import build_network
from fewlabel_training.networks.scratch_preprocessing import choose_preprocessor
from fewlabel_training.objectives.consistency import ConsistentClassifier
from fewlabel_training.objectives.contact_sheet import contact_sheet
from fewlabel_training.objectives.views import Views

_EXAMPLES_PER_CLASS = 8


@dataclass(frozen=True)
class _Recipe:
    """`passes` over the labels, within `steps`. At most `unlabeled` items are decoded."""

    batch: int
    learning_rate: float
    passes: int
    steps: tuple[int, int]
    unlabeled: int
    sample: int


_PRETRAINED = _Recipe(16, 3e-5, passes=6, steps=(30, 1500), unlabeled=5000, sample=64)
_FROM_SCRATCH = _Recipe(64, 3e-3, passes=40, steps=(300, 4000), unlabeled=100_000, sample=SAMPLE)


def fine_tune(
    backbone: str,
    corpus: Corpus,
    labeled: Corpus,
    labels: np.ndarray,
    settings: FineTuneSettings,
    folder: Path,
    *,
    checkpoints: Path,
    seed: int,
    precision: Literal["auto", "fp32"] = "auto",
    progress: Progress = SILENT,
) -> PretrainResult:
    """Write a base encoder to `folder`. `labels` holds a class number per item of `labeled`.

    `corpus` supplies the unlabeled inputs. The backbone "none" starts from random weights.
    Called again after an interruption, it carries on.
    """
    settings.check(corpus.kind)
    present, classes = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        raise Conflict(
            f"Fine-tuning takes labels of at least 2 classes, and there are {len(present)}. "
            "Label more items, or train without it."
        )
    if backbone == NO_BACKBONE:
        recipe, module = _FROM_SCRATCH, None
        preprocessor = choose_preprocessor(corpus, seed=seed, image_size=settings.image_size)
    else:
        with progress.stage(f"Loading {backbone}"):
            module, spec, tokenizer = load_backbone(
                backbone, corpus.kind, image_size=settings.image_size
            )
        recipe, preprocessor = _PRETRAINED, Preprocessor(spec, tokenizer)

    identity = backbone, corpus.fingerprint, labeled.fingerprint, classes.tolist(), settings, seed
    work = run_folder(checkpoints, *identity)
    examples = Decoded(labeled, preprocessor, work / "labeled.npy", progress)
    pool = Decoded(
        subset(corpus, recipe.unlabeled, seed), preprocessor, work / "pool.npy", progress
    )
    sample = pool.sample(recipe.sample, seed)
    with seeded_weights(seed):
        encoder = (
            _TrainableBackbone(module, preprocessor)
            if module
            else build_network(preprocessor, sample, "standard")
        )
    views = Views(
        corpus.kind, settings.views_for(corpus.kind), settings.view_strength, _frame(preprocessor)
    )
    targets = torch.from_numpy(classes)
    firsts = np.concatenate(
        [np.flatnonzero(classes == each)[:_EXAMPLES_PER_CLASS] for each in range(len(present))]
    )
    with progress.stage("Starting the head"):
        parts = np.array_split(firsts, -(-len(firsts) // recipe.batch))
        vectors = torch.cat([readout.apply(encoder, examples.at(part)) for part in parts])
    model = ConsistentClassifier(encoder, vectors, targets[firsts], views, settings.consistency)

    def loss_of(random: Randomness) -> Tensor:
        chosen = random.positions(len(examples), recipe.batch)
        unlabeled = pool.draw(recipe.batch, random) if settings.consistency else None
        batch = examples.at(chosen, random.device)
        return model.loss(batch, targets[chosen].to(random.device), unlabeled, random)

    steps = int(np.clip(recipe.passes * len(examples) / recipe.batch, *recipe.steps))
    run = train(
        model,
        loss_of,
        learning_rate=settings.learning_rate or recipe.learning_rate,
        budget=Budget.of(settings, steps),
        folder=work,
        seed=seed,
        title="Fine-tuning the encoder",
        progress=progress,
    )
    # Labels are meant to draw the vectors into a few directions, so that earns no warning.
    health, _ = examine(encoder, sample)
    exported = export_encoder(
        module or readout.centred(encoder, sample),
        preprocessor.spec,
        folder,
        samples=corpus.sample(CHECKED_ITEMS.get(corpus.kind, 8), seed),
        backbone=Path(backbone).resolve().name if module and Path(backbone).is_dir() else backbone,
        tokenizer=preprocessor.tokenizer,
        quantize=module is not None and precision == "auto",
    )
    shutil.rmtree(work)
    return PretrainResult(
        objective="consistency" if settings.consistency else "supervised",
        items=len(pool) if settings.consistency else len(examples),
        dimensions=exported.dimensions,
        run=run,
        health=health,
        contact_sheet=contact_sheet(views, sample, preprocessor.tokenizer, seed),
    )


class _TrainableBackbone(nn.Module):
    """Lets a backbone read batches in the form that `views` describes.

    Token embeddings stay frozen, since few labels touch few of them. Dropout and batch statistics
    stay off, which suits small batches and keeps a run repeatable.
    """

    black: Tensor
    white: Tensor

    def __init__(self, backbone: nn.Module, preprocessor: Preprocessor) -> None:
        super().__init__()
        self.backbone = backbone.eval()
        for layer in backbone.modules():
            if isinstance(layer, nn.Embedding):
                layer.requires_grad_(False)
        if isinstance(spec := preprocessor.spec, ImageSpec):
            for name, level in (("black", 0), ("white", 255)):
                pixel = spec.normalize(np.full((spec.channels, 1, 1), level))
                self.register_buffer(name, torch.from_numpy(pixel))

    def train(self, mode: bool = True) -> "_TrainableBackbone":
        return self

    def forward(self, batch: Tensor) -> Tensor:
        if batch.is_floating_point():
            return self.backbone(self.black + batch * (self.white - self.black))
        # A backbone takes no mask, so texts of each length go through together, unpadded.
        lengths, order = (batch != PADDING).sum(dim=1).sort(stable=True)
        groups = batch[order].split(lengths.unique_consecutive(return_counts=True)[1].tolist())
        vectors = [self.backbone(ids[ids != PADDING].view(len(ids), -1)) for ids in groups]
        return torch.cat(vectors)[order.argsort()]


def _frame(preprocessor: Preprocessor) -> list[int]:
    """The ids of the special tokens and the prompt that surround every text."""
    if isinstance(preprocessor.spec, TextSpec) and preprocessor.tokenizer:
        return preprocessor.tokenizer.encode(preprocessor.spec.prefix).ids
    return []
