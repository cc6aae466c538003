"""From a project's items to an encoder folder and its vectors.

Each step's folder is named after everything that went into it, so a repeated or resumed run
finds its work done. The pool passes through a base encoder once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_learning.embedding.engines import Engine
from fewlabel_learning.fitting.pretrain_settings import BudgetSettings
from fewlabel_learning.fitting.provenance import EncoderOrigin, Entrant
from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_models.atomic import remove, staged, write_text
from fewlabel_models.chunks import chunks_of
from fewlabel_models.cores import usable_cores
from fewlabel_models.errors import Conflict
from fewlabel_models.progress import Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import catalog
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import PRETRAINING_FILE
from fewlabel_training.backbones.exported import exported, folder_for
from fewlabel_training.backbones.phrases import PHRASES
from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.corpora.corpus import Corpus, OnlyReserved
from fewlabel_training.corpora.mismatch import mismatch_warning
from fewlabel_training.corpora.project_corpus import (
    corpus_of,
    raw_features,
    shaping_rows,
    without_near_copies,
)
from fewlabel_training.export.encoder_folder import attach_adapter
from fewlabel_training.export.export_cache import HAS_WORDS
from fewlabel_training.loop.adaptation import adapt_causal
from fewlabel_training.loop.distillation import distill
from fewlabel_training.loop.fine_tuning import fine_tune
from fewlabel_training.loop.pretraining import PretrainResult, pretrain
from fewlabel_training.networks.adapter import train_adapter

_SAMPLE_ROWS = 50_000  # For an adapter or a student.
_FEWEST_TO_TEACH = 100


@dataclass(frozen=True)
class Built:
    """`origin` has it as a lineup of one."""

    encoder: Encoder
    base: Encoder
    origin: EncoderOrigin
    pretraining: PretrainResult | None


def build_encoder(
    task: Task,
    backbone: str,
    settings: TrainSettings,
    progress: Progress,
    engine: Engine,
    ranks: Ranks,
) -> Built:
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))  # It ignores quotas.
    return _Builder(task, settings, progress, engine, ranks).build(backbone)


class _Builder:
    def __init__(
        self,
        task: Task,
        settings: TrainSettings,
        progress: Progress,
        engine: Engine,
        ranks: Ranks,
    ) -> None:
        project = task.project
        self.project, self.settings, self.progress = project, settings, progress
        self.engine, self.ranks = engine, ranks
        self.recalled = project.facts().recalled
        self.known = snapshot(task)
        self.reserved = self.known.reserved
        self.guarded = self.reserved[:0] if settings.transductive else self.reserved
        self.rows = shaping_rows(project, settings)
        self.near_copies = 0

    def build(self, backbone: str) -> Built:
        base = self._embedded(folder := self._base_folder(backbone))
        words = self._words(backbone, folder)
        if self.settings.distill:
            base = self._embedded(folder := self._student(base, self.settings.distill))
        encoder = self._with_adapter(base) if self.settings.adapter else base.encoder

        result = None
        if (folder / PRETRAINING_FILE).exists():
            result = PretrainResult.model_validate_json((folder / PRETRAINING_FILE).read_bytes())
        origin = EncoderOrigin(
            settings=self.settings,
            inputs=len(self.rows),
            near_copies=self.near_copies,
            recalled=self.recalled,
            warnings=[*(result.warnings if result else []), *self._mismatches(base)],
            lineup=[
                Entrant(
                    version=encoder.spec.version,
                    backbone=encoder.spec.backbone,
                    folder=encoder.folder.name,
                    base=base.encoder.spec.version,
                    words=words.name if words else None,
                )
            ],
        )
        return Built(encoder, base.encoder, origin, result)

    def _embedded(self, folder: Path) -> EmbeddedItems:
        base = EmbeddedItems(self.project, Encoder.load(folder).prefer_gpu())
        everything = catalog.rows_in(self.project, ("pretrain", *SEARCHABLE))
        base.fill(everything, self.progress, engine=self.engine)
        self.rows = self.rows[base.file.has(self.rows)]
        self.guarded = self.guarded[base.file.has(self.guarded)]
        return base

    def _student(self, teacher: EmbeddedItems, budget: BudgetSettings) -> Path:
        self.rows, seed = self._sample(self.rows, _SAMPLE_ROWS), self.settings.seed
        self._leave_out_near_copies(teacher.file.read)
        if len(self.rows) < _FEWEST_TO_TEACH:
            raise Conflict(
                f"A student needs {_FEWEST_TO_TEACH} items to learn from, and there are "
                f"{len(self.rows)}. Add more, or pass --no-distill."
            )
        corpus = corpus_of(self.project, self.rows)
        folder = self._folder(teacher.encoder.spec.version, budget, seed, corpus.fingerprint)
        if not folder.exists():
            with staged(folder) as draft:
                distill(
                    teacher.encoder,
                    corpus,
                    teacher.file.read(self.rows),
                    budget,
                    draft,
                    checkpoints=self.project.checkpoints / folder.name,
                    seed=seed,
                    progress=self.progress,
                )
        return folder

    def _base_folder(self, backbone: str) -> Path:
        settings, kind = self.settings, self.project.kind
        pretrains = backbone == NO_BACKBONE and settings.pretrain.objective_for(kind)
        if self.ranks.count > 1 and (settings.fine_tune or not pretrains):
            what = (
                "Fine-tuning is not distributed" if settings.fine_tune else "Nothing is pretrained"
            )
            self.progress.note(f"{what}, so rank 0 works alone.")
        if (
            backbone == NO_BACKBONE
            or settings.fine_tune
            or settings.pretrain.objective == "next-token"
        ):
            self._leave_out_near_copies(raw_features(self.project, self.rows))
            return self._trained(backbone)

        self.progress.note(f"Backbone: {backbone}")
        return self._exported(backbone, corpus_of(self.project, self.rows))

    def _words(self, backbone: str, base: Path) -> Path | None:
        """The backbone's text side. It fits no student, and nothing fine-tuned."""
        fits = (base / HAS_WORDS).exists() and not self.settings.distill
        return self._exported(backbone, PHRASES) if fits else None

    def _exported(self, backbone: str, corpus: Corpus) -> Path:
        return exported(self.project, backbone, corpus, self.settings, self.progress)

    def _trained(self, backbone: str) -> Path:
        """A base encoder whose own weights come from the project."""
        settings, corpus = self.settings, corpus_of(self.project, self.rows)
        labeled = self.known.training.where(np.isin(self.known.training.rows, self.rows))
        size = {"image_size": settings.image_size}
        learn: Callable[..., PretrainResult]
        if settings.fine_tune:
            run = settings.fine_tune.model_copy(update=size)
            examples = corpus_of(self.project, labeled.rows)
            learn = partial(
                fine_tune,
                backbone,
                corpus,
                examples,
                labeled.classes,
                run,
                precision=settings.precision,
            )
            recipe: tuple[object, ...] = (
                backbone,
                run,
                settings.precision,
                examples.fingerprint,
                *labeled.classes,
            )
        elif backbone != NO_BACKBONE:
            recipe = (backbone, settings.pretrain, settings.precision)
            learn = partial(
                adapt_causal, backbone, corpus, settings.pretrain, precision=settings.precision
            )
        else:
            recipe = (settings.pretrain, size)
            learn = partial(
                pretrain, corpus, settings.pretrain.model_copy(update=size), ranks=self.ranks
            )
        folder = self._folder(*recipe, settings.seed, corpus.fingerprint)
        if folder.exists():
            return folder
        checkpoints = self.project.checkpoints / folder.name
        with staged(folder) as draft:
            draft.mkdir()
            result = learn(
                draft, checkpoints=checkpoints, seed=settings.seed, progress=self.progress
            )
            result = result.model_copy(update={"last_row": int(self.rows.max())})
            write_text(draft / PRETRAINING_FILE, result.model_dump_json())
        remove(checkpoints)
        return folder

    def _with_adapter(self, base: EmbeddedItems) -> Encoder:
        seed = self.settings.seed
        self.rows = self._sample(self.rows, _SAMPLE_ROWS)
        self._leave_out_near_copies(base.file.read)
        corpus = corpus_of(self.project, self.rows)
        folder = self._folder(base.encoder.spec.version, seed, corpus.fingerprint)
        if not folder.exists():
            with staged(folder) as draft:
                vectors = base.file.read(self.rows)
                adapted = attach_adapter(
                    base.encoder.folder,
                    train_adapter(vectors, seed=seed, progress=self.progress),
                    draft,
                    base_vectors=vectors,
                    samples=corpus.sample(8, seed),
                )
                final = EmbeddedItems(self.project, adapted)
                searchable = catalog.rows_in(self.project, SEARCHABLE)
                for rows in chunks_of(searchable[base.file.has(searchable)], 8192):
                    final.keep(rows, adapted.adapt(base.file.read(rows)))
        return Encoder.load(folder)

    def _leave_out_near_copies(self, features: Callable[[np.ndarray], np.ndarray]) -> None:
        kept = without_near_copies(self.rows, self.guarded, features)
        if not len(kept):
            raise OnlyReserved("Every item nearly copies a reserved one.")
        self.near_copies += len(self.rows) - len(kept)
        self.rows = kept

    def _mismatches(self, base: EmbeddedItems) -> list[str]:
        labeled = self.known.training.rows
        groups = {
            "unlabeled items": np.setdiff1d(self.known.sample, labeled),
            "pretrain-only items": self._sample(
                catalog.rows_in(self.project, ["pretrain"]), 10_000
            ),
        }
        vectors = base.vectors(self._sample(labeled, 2000))
        found = (mismatch_warning(vectors, base.vectors(groups[what]), what) for what in groups)
        return [warning for warning in found if warning]

    def _sample(self, rows: np.ndarray, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.settings.seed).permutation(rows)[:most])

    def _folder(self, *recipe: object) -> Path:
        return folder_for(self.project, *recipe)
