"""Training a backbone, or the from-scratch network, end to end on the labels."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fewlabel_learning.fitting.pretrain_settings import FineTuneSettings
from fewlabel_learning.fitting.settings import NO_BACKBONE
from fewlabel_models.errors import Conflict
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import SILENT, Progress
from fewlabel_training.backbones.pretrained import load_backbone
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.corpora.decoded import Decoded, subset
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.loop.checkpoints import run_folder
from fewlabel_training.loop.pretraining import SAMPLE, PretrainResult, examine
from fewlabel_training.loop.randomness import Randomness, seeded_weights
from fewlabel_training.loop.training_loop import Budget, train
from fewlabel_training.modalities.training import training_of
from fewlabel_training.networks import readout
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
    training = training_of(corpus.kind)
    if backbone == NO_BACKBONE:
        recipe, module = _FROM_SCRATCH, None
        preprocessor = training.preprocessor(corpus, seed, settings.image_size)
    else:
        with progress.stage(f"Loading {backbone}"):
            recipe = _PRETRAINED
            module, preprocessor = load_backbone(backbone, corpus.kind, settings.image_size)
            preprocessor.spec = preprocessor.spec.uncropped()

    identity = backbone, corpus.fingerprint, labeled.fingerprint, classes.tolist(), settings, seed
    work = run_folder(checkpoints, *identity)
    examples = Decoded(labeled, preprocessor, work / "labeled.npy", progress)
    pool = Decoded(
        subset(corpus, recipe.unlabeled, seed), preprocessor, work / "pool.npy", progress
    )
    sample = pool.sample(recipe.sample, seed)
    with seeded_weights(seed):
        encoder = (
            training.trainable(module, preprocessor)
            if module
            else training.network(preprocessor, sample, "standard")
        )
    # The special tokens and the prompt that surround every text.
    tokenizer = preprocessor.tokenizer
    frame = tokenizer.encode(preprocessor.spec.prefix).ids if tokenizer else []
    views = Views(corpus.kind, settings.views_for(corpus.kind), settings.view_strength, frame)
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
        preprocessor,
        folder,
        samples=corpus.sample(modality_of(corpus.kind).checked_items, seed),
        backbone=Path(backbone).resolve().name if module and Path(backbone).is_dir() else backbone,
        quantize=module is not None and precision == "auto",
    )
    shutil.rmtree(work)
    return PretrainResult(
        objective="consistency" if settings.consistency else "supervised",
        items=len(pool) if settings.consistency else len(examples),
        dimensions=exported.dimensions,
        run=run,
        health=health,
        contact_sheet=contact_sheet(views, sample, tokenizer, seed),
    )
