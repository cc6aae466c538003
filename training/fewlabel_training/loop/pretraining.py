"""Training a base encoder from the pool alone, with no backbone and no labels."""

import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import (
    Features,
    ObjectiveName,
    PretrainSettings,
    WhiteningName,
)
from fewlabel_learning.fitting.settings import NO_BACKBONE
from fewlabel_models.errors import Conflict
from fewlabel_models.progress import SILENT, Progress
from fewlabel_training.cluster.ranks import ALONE, Ranks
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.corpora.decoded import Decoded, subset
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.loop.checkpoints import run_folder
from fewlabel_training.loop.guards import Health, chance_warnings, check_collapse
from fewlabel_training.loop.lessons import Lesson
from fewlabel_training.loop.randomness import seeded_weights
from fewlabel_training.loop.training_loop import Budget, Run
from fewlabel_training.modalities.training import training_of
from fewlabel_training.networks import readout
from fewlabel_training.networks.whitening import whiten_vectors
from fewlabel_training.objectives import contrastive, masked, next_token, rica, vicreg
from fewlabel_training.objectives.base import Objective, Setup
from fewlabel_training.objectives.contact_sheet import ContactSheet, contact_sheet

OBJECTIVES: dict[ObjectiveName, Callable[[Setup], Objective]] = {
    "contrastive": contrastive.Contrastive,
    "vicreg": vicreg.Vicreg,
    "masked": masked.masked,
    "next-token": next_token.NextToken,
    "rica": rica.Rica,
}

BATCH = 128
SAMPLE = 4096
"""Items on which statistics are estimated."""

_WHITENING_SAMPLE = 20_000


class PretrainResult(BaseModel, frozen=True):
    """For the report. `objective`, `run` and `health` are None where nothing was trained."""

    objective: str | None
    items: int
    dimensions: int
    whitening: WhiteningName = "none"
    features: Features = "replace"
    run: Run | None = None
    health: Health | None = None
    contact_sheet: ContactSheet | None = None
    last_row: int | None = None  # The sheet shows no item that was added after this one.
    warnings: list[str] = []


def default_steps(items: int) -> int:
    """Forty passes over a small pool; on a large one, steps grow as the root of its size."""
    return max(1, round(min(40 * items / BATCH, 14 * items**0.5, 6000)))


def pretrain(
    corpus: Corpus,
    settings: PretrainSettings,
    folder: Path,
    *,
    checkpoints: Path,
    seed: int,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
) -> PretrainResult:
    """Write a base encoder to `folder`. Called again after an interruption, it carries on."""
    settings.check(corpus.kind)
    name, training = settings.objective_for(corpus.kind), training_of(corpus.kind)
    fewest = 2 if name else 1
    if len(corpus) < fewest:
        raise Conflict(
            f"Training an encoder takes at least {fewest} items, and there are {len(corpus)}. "
            "Add more with `fewlabel add`."
        )
    with progress.stage(f"Inspecting the {corpus.kind}s"):
        largest = rica.LARGEST_SIDE if name == "rica" else None
        preprocessor = training.preprocessor(corpus, seed, settings.image_size, largest)
    work = run_folder(checkpoints, corpus.fingerprint, settings, seed)
    needed = corpus if name else subset(corpus, _WHITENING_SAMPLE, seed)
    pool = Decoded(needed, preprocessor, work / "pool.npy", progress)
    setup = Setup(settings, preprocessor, pool.sample(SAMPLE if name else len(pool), seed))

    run, health, sheet = None, None, None
    warnings: list[str] = []
    if name is None:
        encoder = _plain_input(setup)
    else:
        with seeded_weights(seed):
            objective = OBJECTIVES[name](setup)
        lesson = Lesson(
            name,
            objective,
            pool,
            batch=min(BATCH, len(pool)),
            learning_rate=settings.learning_rate or objective.learning_rate,
            budget=Budget.of(settings, default_steps(len(pool))),
            folder=work,
            seed=seed,
        )
        run = lesson.lead(ranks, progress)
        health, warnings = examine(objective.encoder, setup.sample)
        chance = objective.collapsed_loss(lesson.batch)
        warnings += chance_warnings(run.last_loss, chance, run.steps)
        encoder = readout.base_vector(objective.encoder, setup.sample)
        if settings.features == "concatenate":
            encoder = readout.Concatenated(_plain_input(setup), encoder)
        if objective.views:
            sheet = contact_sheet(objective.views, setup.sample, preprocessor.tokenizer, seed)

    samples = corpus.sample(8, seed)
    spec = export_encoder(encoder, preprocessor, folder, samples=samples, backbone=NO_BACKBONE)
    shutil.rmtree(work)
    return PretrainResult(
        objective=name,
        items=len(corpus),
        dimensions=spec.dimensions,
        whitening=setup.whitening,
        features=settings.features,
        run=run,
        health=health,
        contact_sheet=sheet,
        warnings=warnings,
    )


def examine(encoder: nn.Module, sample: Tensor) -> tuple[Health, list[str]]:
    """Run the collapse guard on a trained encoder."""
    probe = sample[:512]
    vectors = readout.apply(encoder, probe)
    if not probe.is_floating_point():  # Texts are compared as bags of tokens.
        tokens, columns = probe.unique(return_inverse=True)
        probe = torch.zeros(len(probe), len(tokens)).scatter_(1, columns, 1)
    elif probe.ndim == 4:
        probe = readout.Thumbnail(probe)(probe)
    return check_collapse(vectors.numpy(), probe.numpy())


def _plain_input(setup: Setup) -> nn.Module:
    """The input itself as a vector: an image's centred pixels, or the whitened columns."""
    if setup.sample.ndim == 4:
        return readout.centred(readout.Thumbnail(setup.sample), setup.sample)
    whitening = whiten_vectors(setup.sample, setup.whitening)
    return nn.Sequential(whitening, readout.KeepLength(whitening(setup.sample)))
