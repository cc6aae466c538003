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
    from fewlabel_training.builder import backbones_for, build_encoder
    from fewlabel_training.cluster.ranks import ALONE

    built: list[Built] = []

    def build(backbone: str, run: TrainSettings) -> "Built":
        built.append(build_encoder(task, backbone, run, progress, engine, ranks or ALONE))
        return built[-1]

    with project.lock("train", wait=False):
        served = ServedTasks(project)
        publisher = Publisher(served.of(task), progress, engine)

        def publish(candidates: list["Built"], student: "Built | None" = None) -> Outcome:
            for other in served.every():
                if other.task.id != task.id:
                    learn = next_settings(project, {}, other.task).learn
                    reason = (
                        Publisher(other, progress, engine, learn)
                        .publish(candidates, student)
                        .reason
                    )
                    progress.note(f"Task {other.task.name}: {reason}")
            return publisher.publish(candidates, student)

        backbones = backbones_for(project, settings, progress)
        plain = settings.model_copy(update={"fine_tune": None, "distill": None})
        build(backbones[0], plain)
        if early and len(backbones) > 1 and not Registry(project).serving().current:
            publish(built)
            progress.note(
                "A first model is ready, so you can run `fewlabel serve` and start labeling. "
                f"Meanwhile this run prepares {', '.join(backbones[1:])} as well."
            )
        prepared = [backbones[0]]
        for backbone in backbones[1:]:
            try:
                build(backbone, plain)
                prepared.append(backbone)
            except FewlabelError as error:
                progress.note(f"The candidate {backbone} is left out. {error}")
        candidates = list(built)
        if settings.distill:  # A student may lose a little, so it is judged with its teacher.
            student = build(prepared[publisher.favourite(candidates)], settings)
            outcome = publish(candidates, student)
        else:
            outcome = publish(candidates)
        if settings.fine_tune:  # It must beat the plain encoder, which is served by now.
            outcome = publisher.publish(
                [build(prepared[publisher.favourite(candidates)], settings)]
            )
        used = [encoder for each in built for encoder in (each.encoder, each.base)]
        remove(project.checkpoints)
        for folder in (project.encoders, project.vectors, task.folder(project.reports)):
            sweep(folder)
        with suppress(Busy), project.lock(FITTING, wait=False):
            forget_unused(project, keep=used)
    finish_erasing(project)  # Of items deleted meanwhile, before a report can show them.
    return outcome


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
