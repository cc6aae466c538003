"""`fewlabel train`: an encoder, a head and a report, published as a new model version."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fewlabel_learning.embedding.engines import LOCAL, Engine
from fewlabel_learning.evaluation.report.figures import pretraining_file
from fewlabel_learning.fitting.candidate import fit
from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.versions.promotion import MIN_LABELS, judge
from fewlabel_learning.versions.refits import publish, refit, refit_with
from fewlabel_learning.versions.registry import FITTING, Registry
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.atomic import remove, write_text
from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Outcome
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_store.items.erasure import finish_erasing
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project
from fewlabel_training.students import publish_student

if TYPE_CHECKING:
    from fewlabel_training.builder import Built
    from fewlabel_training.cluster.ranks import Ranks


def next_settings(project: Project, given: dict[str, Any]) -> TrainSettings:
    """The served model's settings, changed by the nested values in `given`."""
    try:
        last = Provenance.of(read_manifest(Registry(project).folder())).origin.settings
    except FewlabelError:
        last = TrainSettings()
    return last.updated(given)


def train(
    project: Project,
    settings: TrainSettings,
    progress: Progress = SILENT,
    *,
    engine: Engine = LOCAL,
    ranks: "Ranks | None" = None,
) -> Outcome:
    """`engine` embeds the pool, and `ranks` share the pretraining. The model records neither."""
    settings.check(project.kind)
    if settings.fine_tune:
        _require_labels_to_fine_tune(project)
    if not all(map(find_spec, ("torch", "transformers", "onnxscript"))):
        raise Conflict('Training needs torch. In the fewlabel folder, run: pip install ".[train]"')
    from fewlabel_training.builder import build_encoder
    from fewlabel_training.cluster.ranks import ALONE

    with project.lock("train", wait=False):
        used = []
        for runs in _rounds(settings):
            built = [build_encoder(project, run, progress, engine, ranks or ALONE) for run in runs]
            outcome = _publish(project, built, progress, engine)
            used += [encoder for each in built for encoder in (each.encoder, each.base)]
        for folder in set(project.encoders.iterdir()) - {encoder.folder for encoder in used}:
            remove(folder)
        remove(project.checkpoints)
        Registry(project).forget_unused_vectors(keep={encoder.spec.version for encoder in used})
    finish_erasing(project)  # Of items deleted meanwhile, before a report can show them.
    return outcome


def train_head(
    served: ServedModel, learn: dict[str, Any], progress: Progress = SILENT, engine: Engine = LOCAL
) -> Outcome:
    """Change the head's settings by `learn`, and keep the served encoder."""
    with served.project.lock("train", wait=False):
        served.current().workspace.embed_all(progress, engine)
        with progress.stage("Fitting the head"):
            return refit_with(served, learn)


def _rounds(settings: TrainSettings) -> list[list[TrainSettings]]:
    """The encoders to build, grouped as they are published.

    A fine-tuned encoder must beat the plain one, so that is served first. A student may lose a
    little to its teacher, so the two are judged together.
    """
    plain = settings.model_copy(update={"fine_tune": None, "distill": None})
    if settings.fine_tune:
        return [[plain], [settings]]
    return [[plain, settings]] if settings.distill else [[settings]]


def _publish(project: Project, built: list["Built"], progress: Progress, engine: Engine) -> Outcome:
    """`built` is an encoder, and its student if it has one."""
    full, spaces = built[0], [Workspace(project, each.encoder) for each in built]
    if full.pretraining is not None:
        result = full.pretraining.model_dump_json()
        write_text(pretraining_file(project, full.encoder.spec.version), result)
    for workspace in spaces:
        workspace.embed_all(progress, engine)
    with progress.stage("Fitting the head"):
        served = ServedModel(project)
        rival = _rival(served, SILENT)
        if rival and rival.bundle.manifest.encoder_version != full.encoder.spec.version:
            refit(served)  # So that two encoders meet on the same labels.
        with project.lock(FITTING):
            instead_of, rival = served.registry.serving().current, _rival(served, progress)
            candidate, *students = (
                fit(space, each.origin, "train") for space, each in zip(spaces, built, strict=True)
            )
            if students:
                return publish_student(students[0], candidate, rival, instead_of)
            verdict = judge(candidate, rival)
            return publish(candidate, full.encoder.files, verdict, instead_of).outcome


def _rival(served: ServedModel, progress: Progress) -> Model | None:
    try:
        return served.current() if served.registry.serving().current else None
    except FewlabelError as error:
        progress.note(f"The served model is replaced without a comparison. {error}")
        return None


def _require_labels_to_fine_tune(project: Project) -> None:
    known = snapshot(project.task())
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
