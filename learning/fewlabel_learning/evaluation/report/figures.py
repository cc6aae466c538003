"""The report's content. Accuracy comes only from audited validation labels."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from fewlabel_learning.evaluation.audit_results import validation_promise, validation_sample
from fewlabel_learning.evaluation.report.comparisons import Comparisons, compare
from fewlabel_learning.evaluation.report.mistakes import likely_mistakes
from fewlabel_learning.evaluation.sources import machine_sources
from fewlabel_learning.evaluation.version_comparison import compare_versions
from fewlabel_learning.fitting.material import Material, gather_all
from fewlabel_learning.fitting.provenance import Distillation
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Label, TaskKind
from fewlabel_models.errors import FewlabelError
from fewlabel_models.heads.learner import LearnSummary
from fewlabel_models.replies import Comparison, EncoderChoice, MachineSource, Promise
from fewlabel_models.statistics.scores import Scores, score
from fewlabel_models.tags.head import TagHead
from fewlabel_store.items import catalog
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project

_MISTAKES_SHOWN = 20


class ClassCounts(BaseModel):
    name: str | None  # None is "none of these", here and in `Mistake`.
    genuine_labels: int
    predicted: int  # Unlabeled items of the working set that the model puts here.
    accepted: int  # Those of them that it accepts.
    threshold: float | None = None  # From which a class is accepted, or a tag is given.


class Mistake(BaseModel):
    id: str
    row: int
    text: str | None
    label: Label
    suggestion: Label
    confidence: float


class Report(Comparisons):
    task: str
    task_kind: TaskKind
    model_version: str
    encoder_version: str
    created_at: str
    backbone: str
    choice: EncoderChoice | None
    precision: str
    distillation: Distillation | None
    data_access: Literal["inductive", "transductive"]
    selection: dict[str, int]
    genuine_labels: int
    validation_labels: int
    pseudo_labels: int
    unlabeled: int
    accepted: int
    threshold: float  # The lowest of the classes'. Above 1, nothing is accepted.
    expected_wrong_pseudo_labels: float
    near_copies_left_out: int
    learning: LearnSummary | None
    validation: Scores | None  # None: accuracy is unmeasured.
    promise: Promise | None
    classes: list[ClassCounts]
    comparison: Comparison | None  # With the version that was served before.
    sources: list[MachineSource]
    likely_mistakes: list[Mistake]
    pretraining: dict[str, Any] | None
    notes: list[str]


def pretraining_file(project: Project, encoder_version: str) -> Path:
    """Beside the reports and not in the bundle, since its sample views show items."""
    return project.reports / f"encoder-{encoder_version}.json"


def build_report(model: Model) -> Report:
    project, manifest, made = model.project, model.bundle.manifest, model.provenance
    origin, pool = made.origin, made.pool
    found = gather_all(
        model.lineup, snapshot(model.task), transductive=origin.settings.transductive
    )
    material = found[model.lineup.all.index(model.workspace)]
    known, validation = material.known, None
    if model.bundle.head and len(material.validation):
        validation = score(validation_sample(model, known), known.target_precision)
    trained = pretraining_file(project, manifest.encoder_version)
    return Report(
        **dict(compare(material, origin.settings)),
        task=model.task.name,
        task_kind=known.kind,
        model_version=manifest.model_version,
        encoder_version=manifest.encoder_version,
        created_at=manifest.created_at.isoformat(timespec="seconds"),
        backbone=model.bundle.encoder.spec.backbone,
        choice=made.choice,
        precision=model.bundle.encoder.spec.precision,
        distillation=origin.distillation,
        data_access="transductive" if origin.settings.transductive else "inductive",
        selection=made.selections,
        genuine_labels=made.training_labels,
        validation_labels=len(material.validation),
        pseudo_labels=pool.pseudo_labels if pool else 0,
        unlabeled=pool.unlabeled if pool else 0,
        accepted=pool.accepted if pool else 0,
        threshold=manifest.threshold,
        expected_wrong_pseudo_labels=pool.expected_errors if pool else 0,
        near_copies_left_out=origin.near_copies,
        learning=made.learning,
        validation=validation,
        promise=validation_promise(model, known),
        classes=_class_counts(model, material),
        comparison=_with_the_last(model),
        sources=machine_sources(Registry(project, model.task)),
        likely_mistakes=_mistakes(material),
        pretraining=json.loads(trained.read_bytes()) if trained.exists() else None,
        notes=_notes(model, material, measured=validation is not None),
    )


def _with_the_last(model: Model) -> Comparison | None:
    history = Registry(model.project, model.task).serving().history
    earlier = [name for name in history if name != model.bundle.version]
    with suppress(FewlabelError):  # One of the two is damaged, or has no classifier.
        return compare_versions(model.other(earlier[-1]), model) if earlier else None
    return None


def _class_counts(model: Model, material: Material) -> list[ClassCounts]:
    names, pool = material.known.answers, model.provenance.pool
    genuine = material.known.tally(material.training)
    counts = {
        name: ClassCounts(name=name, genuine_labels=count, predicted=0, accepted=0)
        for name, count in zip(names, genuine, strict=True)
    }
    today = model.column_names()
    for at, name in enumerate(today):
        if pool and name in counts:
            counts[name].predicted += pool.predicted_per_class[at]
            counts[name].accepted += pool.accepted_per_class[at]
    limits = zip(model.class_names(), model.bundle.thresholds.tolist(), strict=True)
    if isinstance(head := model.bundle.head, TagHead):
        limits = zip(today, head.cuts.tolist(), strict=True)
    for name, threshold in limits:
        if name in counts:
            counts[name].threshold = threshold
    counts[None].predicted = pool.predicted_none if pool else 0
    if not counts[None].genuine_labels and not material.known.tally(material.validation)[-1]:
        del counts[None]
    return list(counts.values())


def _mistakes(material: Material) -> list[Mistake]:
    suspects = likely_mistakes(material, _MISTAKES_SHOWN)
    found = catalog.describe(material.workspace.project.task(), [each.row for each in suspects])
    return [
        Mistake(id=found[each.row].id, text=found[each.row].text, **vars(each))
        for each in suspects
        if each.row in found
    ]


def _notes(model: Model, material: Material, *, measured: bool) -> list[str]:
    made = model.provenance
    notes = [*made.origin.caveats(model.project.facts().recalled), *made.origin.warnings]
    if made.learning is None:
        notes.append("There is no classifier yet: it needs two different answers.")
    elif made.learning.calibration == "none":
        notes.append("Confidence is not calibrated: there are too few labels to do it.")
    if not measured:
        notes.append(
            "Accuracy is unmeasured: there are no audit labels. Label items from /next-to-label "
            'with purpose "audit", or run `fewlabel add FILE --split validation`.'
        )
    known = material.known
    audited, taught = (known.tally(each)[-1] for each in (material.validation, material.training))
    if known.kind == "class" and audited and not taught:
        notes.append(
            'Some audit items fit no class, but no training item was answered "none of these", so '
            "the model cannot give that answer. Label more training items."
        )
    if partial := sum(bool(each.unasked) for each in known.said(material.validation)):
        notes.append(
            f"{partial} audit answers are older than some tags, and are scored on the others alone."
        )
    if made.labels_left_out:
        notes.append(
            f"{made.labels_left_out} labels are not used, since their items nearly copy reserved "
            "ones."
        )
    if made.revision != material.known.revision:
        notes.append("Labels or classes have changed since this model was fitted.")
    return notes
