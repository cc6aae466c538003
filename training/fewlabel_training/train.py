"""`fewlabel train`: an encoder, a head and a report, published as a new model version."""

from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fewlabel_learning.embedding.engines import LOCAL, Engine
from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.versions.encoder_use import forget_unused
from fewlabel_learning.versions.promotion import MIN_LABELS
from fewlabel_learning.versions.refits import refit_with
from fewlabel_learning.versions.registry import FITTING, Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_learning.versions.served_tasks import ServedTasks
from fewlabel_models.atomic import remove, sweep
from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Outcome
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_store.database.connections import Busy
from fewlabel_store.items.erasure import finish_erasing
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import Project
from fewlabel_training.backbones.candidates import backbones_for
from fewlabel_training.corpora.corpus import OnlyReserved
from fewlabel_training.early_start import is_slow, start_early
from fewlabel_training.publisher import Publisher

if TYPE_CHECKING:
    from fewlabel_training.builder import Built
    from fewlabel_training.cluster.ranks import Ranks


def next_settings(
    project: Project, given: dict[str, Any], task: Task | None = None
) -> TrainSettings:
    """The served model's settings, changed by the nested values in `given`."""
    try:
        last = Provenance.of(read_manifest(Registry(project, task).folder())).origin.settings
    except FewlabelError:
        last = TrainSettings()
    return last.updated(given)


def train(
    project: Project,
    settings: TrainSettings,
    progress: Progress = SILENT,
    *,
    task: Task | None = None,
    engine: Engine = LOCAL,
    ranks: "Ranks | None" = None,
    early: bool = True,
) -> Outcome:
    """Every task gets the encoders. Fine-tuning and the head's settings are for `task` alone.

    `engine` embeds the pool, and `ranks` share the pretraining. The model records neither.
    With `early`, a new project gets a first model as soon as one can be made.
    """
    task = task or project.task()
    settings.check(project.kind)
    if settings.fine_tune:
        _require_labels_to_fine_tune(task)
    if not all(map(find_spec, ("torch", "transformers", "onnxscript"))):
        raise Conflict('Training needs torch. In the fewlabel folder, run: pip install ".[train]"')
    with project.lock("train", wait=False):
        run = _Run(task, progress, engine, ranks)
        try:
            outcome = run.train(settings, early)
        except OnlyReserved as error:
            if settings.transductive:
                raise
            progress.note(f"{error} So this run uses the reserved inputs too.")
            outcome = run.train(settings.model_copy(update={"transductive": True}), early=False)
        used = [encoder for each in run.built for encoder in (each.encoder, each.base)]
        remove(project.checkpoints)
        for folder in (project.encoders, project.vectors, task.folder(project.reports)):
            sweep(folder)
        with suppress(Busy), project.lock(FITTING, wait=False):
            forget_unused(project, keep=used)
    finish_erasing(project)  # Of items deleted meanwhile, before a report can show them.
    return outcome


class _Run:
    def __init__(
        self, task: Task, progress: Progress, engine: Engine, ranks: "Ranks | None"
    ) -> None:
        self.task, self.progress, self.engine, self.ranks = task, progress, engine, ranks
        self.served = ServedTasks(task.project)
        self.publisher = Publisher(self.served.of(task), progress, engine)
        self.built: list[Built] = []

    def train(self, settings: TrainSettings, early: bool) -> Outcome:
        project, progress = self.task.project, self.progress
        backbones = backbones_for(project, settings, progress)
        plain = settings.model_copy(update={"fine_tune": None, "distill": None})
        if early and is_slow(project, backbones) and not Registry(project).serving().current:
            start_early(self.served, backbones[0], plain, progress, self.engine)
            progress.note(
                "A first model is ready, so you can run `fewlabel serve` and start labeling. "
                "Meanwhile this run goes on to make a better one."
            )
        prepared, candidates = [backbones[0]], [self._build(backbones[0], plain)]
        for backbone in backbones[1:]:
            try:
                candidates.append(self._build(backbone, plain))
                prepared.append(backbone)
            except FewlabelError as error:
                progress.note(f"The candidate {backbone} is left out. {error}")
        student = None
        if settings.distill:  # A student may lose a little, so it is judged with its teacher.
            student = self._build(prepared[self.publisher.favourite(candidates)], settings)
        outcome = self._publish(candidates, student)
        if settings.fine_tune:  # It must beat the plain encoder, which is served by now.
            tuned = self._build(prepared[self.publisher.favourite(candidates)], settings)
            outcome = self.publisher.publish([tuned])
        return outcome

    def _build(self, backbone: str, settings: TrainSettings) -> "Built":
        from fewlabel_training.builder import build_encoder
        from fewlabel_training.cluster.ranks import ALONE

        ranks = self.ranks or ALONE
        self.built.append(
            build_encoder(self.task, backbone, settings, self.progress, self.engine, ranks)
        )
        return self.built[-1]

    def _publish(self, candidates: list["Built"], student: "Built | None") -> Outcome:
        for other in self.served.every():
            if other.task.id != self.task.id:
                learn = next_settings(other.project, {}, other.task).learn
                outcome = Publisher(other, self.progress, self.engine, learn).publish(
                    candidates, student
                )
                self.progress.note(f"Task {other.task.name}: {outcome.reason}")
        return self.publisher.publish(candidates, student)


def train_head(
    served: ServedModel, learn: dict[str, Any], progress: Progress = SILENT, engine: Engine = LOCAL
) -> Outcome:
    """Change the head's settings by `learn`, and keep the served encoder."""
    with served.project.lock("train", wait=False):
        served.current().lineup.embed_all(progress, engine)
        with progress.stage("Fitting the head"):
            return refit_with(served, learn)


def _require_labels_to_fine_tune(task: Task) -> None:
    if (known := snapshot(task)).kind == "tags":
        raise Conflict("Fine-tuning needs a task of one class. Name one with --task.")
    if len(known.validation) < MIN_LABELS:
        raise Conflict(
            f"Fine-tuning is kept only if it wins on validation labels, and {len(known.validation)}"
            f" are too few to tell; it takes {MIN_LABELS}. Label items from /next-to-label with "
            'purpose "audit", or run `fewlabel add FILE --split validation`.'
        )
    if len(set(known.training.classes)) < 2:
        raise Conflict(
            "Fine-tuning needs labels with two different answers. Label more items first."
        )
