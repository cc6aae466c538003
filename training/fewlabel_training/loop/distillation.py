"""Teaching a much smaller encoder to give a teacher's vectors (Hinton et al., 2015)."""

import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_learning.fitting.pretrain_settings import BudgetSettings
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.progress import Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.corpora.decoded import Decoded
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.loop.checkpoints import run_folder
from fewlabel_training.loop.pretraining import BATCH, SAMPLE, default_steps
from fewlabel_training.loop.randomness import Randomness, seeded_weights
from fewlabel_training.loop.training_loop import Budget, train
from fewlabel_training.modalities.training import training_of
from fewlabel_training.networks.scratch import WIDTH
from fewlabel_training.networks.text_student import TextStudent
from fewlabel_training.objectives.views import Views

_LEARNING_RATE = 3e-3


class ScratchStudent(nn.Module):
    """The from-scratch network, which gives each view of an input the teacher's vector."""

    def __init__(
        self, reading: Preprocessor, pool: Decoded, vectors: np.ndarray, seed: int
    ) -> None:
        super().__init__()
        self._pool, self._targets = pool, unit(vectors - vectors.mean(axis=0))
        self._views = Views(pool.kind, modality_of(pool.kind).default_views, strength=0.5)
        network = training_of(pool.kind).network(reading, pool.sample(SAMPLE, seed), "standard")
        self.network = nn.Sequential(network, nn.Linear(WIDTH, vectors.shape[1]))

    def loss(self, random: Randomness) -> Tensor:
        chosen = random.positions(len(self._pool), BATCH)
        given = self.network(self._views(self._pool.at(chosen, random.device), random))
        targets = torch.from_numpy(self._targets[chosen]).to(random.device)
        return 1 - functional.cosine_similarity(given, targets).mean()

    def finished(self) -> nn.Module:
        return self.network


def distill(
    teacher: Encoder,
    corpus: Corpus,
    vectors: np.ndarray,
    settings: BudgetSettings,
    folder: Path,
    *,
    checkpoints: Path,
    seed: int,
    progress: Progress,
) -> None:
    """Write the student as a base encoder. `vectors` are the teacher's for `corpus`."""
    work = run_folder(checkpoints, teacher.spec.version, corpus.fingerprint, settings, seed)
    student: TextStudent | ScratchStudent
    with seeded_weights(seed):
        if teacher.modality.reads_words:
            preprocessor = teacher.preprocessor
            student = TextStudent(teacher, corpus, vectors, seed, progress)
        else:
            preprocessor = training_of(corpus.kind).preprocessor(corpus, seed)
            pool = Decoded(corpus, preprocessor, work / "pool.npy", progress)
            student = ScratchStudent(preprocessor, pool, vectors, seed)
    train(
        student,
        student.loss,
        learning_rate=_LEARNING_RATE,
        budget=Budget.of(settings, default_steps(len(corpus))),
        folder=work,
        seed=seed,
        title="Teaching the student",
        progress=progress,
    )
    export_encoder(
        student.finished(),
        preprocessor,
        folder,
        samples=corpus.sample(modality_of(corpus.kind).checked_items, seed),
        backbone=teacher.spec.backbone,
        quantize=teacher.spec.precision == "int8",
    )
    shutil.rmtree(work)
