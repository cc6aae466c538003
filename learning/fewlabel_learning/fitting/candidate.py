"""Fitting a head from the store's labels. Every fit starts again from genuine labels."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from fewlabel_learning.fitting.drift_reference import fit_reference
from fewlabel_learning.fitting.lineup import Lineup
from fewlabel_learning.fitting.provenance import PoolFigures, Provenance
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.fitting.working_set import WorkingSet
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.drift.reference import Reference
from fewlabel_models.heads.class_names import name_phrase
from fewlabel_models.heads.encoder_choice import Contender, choose
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.learner import Learned, learn
from fewlabel_models.replies import EncoderChoice
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.statistics.intervals import audit_weights
from fewlabel_store.labels.snapshot import Audited, Labeled, Snapshot, snapshot
from fewlabel_store.labels.tasks import Task


@dataclass(frozen=True)
class Material:
    """All that one fit sees. `training` and `validation` hold only the labels it can use."""

    workspace: Workspace
    known: Snapshot
    working: WorkingSet
    training: Labeled
    validation: Audited
    evidence: Evidence


@dataclass(frozen=True)
class Candidate:
    lineup: Lineup
    material: Material
    learned: Learned | None
    reference: Reference | None
    provenance: Provenance


def gather(workspace: Workspace, known: Snapshot, *, transductive: bool) -> Material:
    working = workspace.working_sets.get(known, transductive=transductive)
    training = known.training.where(np.isin(known.training.rows, working.rows))
    validation = known.validation.where(workspace.embedded.file.has(known.validation.rows))

    spec, templates = workspace.encoder.spec, workspace.encoder.modality.name_templates
    names = known.classes if workspace.understands_words else []
    name_vectors = [workspace.name_vector(name_phrase(name), templates) for name in names]
    described = [at for at, text in enumerate(known.descriptions[: len(names)]) if text]
    name_vectors += [workspace.name_vector(known.descriptions[at]) for at in described]
    evidence = Evidence(
        class_count=len(known.classes),
        labels=working.labels(training),
        names=names,
        name_vectors=np.array(name_vectors, np.float32).reshape(-1, spec.dimensions),
        name_classes=np.array([*range(len(names)), *described], np.int64),
        validation_vectors=workspace.embedded.file.read(validation.rows),
        validation_labels=validation.classes,
        reserved_vectors=workspace.embedded.vectors(known.reserved),
        target_precision=known.target_precision,
    )
    return Material(workspace, known, working, training, validation, evidence)


def fit(
    lineup: Lineup,
    task: Task,
    settings: TrainSettings,
    trigger: Literal["train", "refit"],
    incumbent: Workspace | None = None,
) -> Candidate:
    """`incumbent` is what the served head reads."""
    started, known = time.monotonic(), snapshot(task)
    materials = [gather(each, known, transductive=settings.transductive) for each in lineup.all]
    material, choice = _chosen(materials, settings, incumbent)
    evidence = material.evidence
    learned = learn(material.working.pool, evidence, settings.learn, seed=settings.seed)
    accuracy = None
    if learned and len(material.validation):
        predicted = learned.head.predict(evidence.validation_vectors)
        weights = audit_weights(material.validation.chances)
        accuracy = float(np.average(predicted == evidence.validation_labels, weights=weights))
    reference = _reference(material, learned, settings) if learned else None
    provenance = Provenance(
        trigger=trigger,
        revision=material.known.revision,
        recalled=material.known.recalled,
        origin=lineup.origin.model_copy(update={"settings": settings}),
        target_precision=evidence.target_precision,
        training_labels=len(material.training),
        labels_left_out=len(material.known.training) - len(material.training),
        selections=Counter(material.known.selections),
        validation_labels=len(material.validation),
        validation_accuracy=accuracy,
        pool=_pool_figures(material, learned) if learned else None,
        learning=learned.summary if learned else None,
        choice=choice,
        seconds=time.monotonic() - started,
    )
    return Candidate(lineup, material, learned, reference, provenance)


def _chosen(
    materials: list[Material], settings: TrainSettings, incumbent: Workspace | None
) -> tuple[Material, EncoderChoice]:
    encoders = [each.workspace.encoder.spec for each in materials]
    at, reason = 0, "It was named by --backbone." if settings.backbone else "It has no rival here."
    if len(materials) > 1:
        shared = reduce(np.intersect1d, (each.training.rows for each in materials))
        contenders = [
            Contender(
                spec.backbone,
                each.working.pool,
                replace(
                    each.evidence,
                    labels=each.working.labels(
                        each.training.where(np.isin(each.training.rows, shared))
                    ),
                ),
            )
            for spec, each in zip(encoders, materials, strict=True)
        ]
        versions = [each.version for each in encoders]
        served = incumbent.encoder.spec.version if incumbent else None
        at, reason = choose(
            contenders,
            versions.index(served) if served in versions else 0,
            use_names=settings.learn.class_names,
        )
    names = [each.backbone for each in encoders]
    return materials[at], EncoderChoice(backbone=names[at], candidates=names, reason=reason)


def _reference(material: Material, learned: Learned, settings: TrainSettings) -> Reference | None:
    return fit_reference(
        material.working.pool,
        material.evidence.labels,
        learned,
        material.evidence.reserved_vectors,
        captured=np.isin(material.working.rows, material.known.captured),
        kind=settings.learn.head,
        transductive=settings.transductive,
    )


def _pool_figures(material: Material, learned: Learned) -> PoolFigures:
    unlabeled = material.evidence.labels < 0
    answers = learned.head.answers(material.working.pool.vectors)[unlabeled]
    found, count = Classified.of(answers, learned.thresholds), material.evidence.class_count
    *predicted, none = np.bincount(found.answer, minlength=count + 1).tolist()
    return PoolFigures(
        unlabeled=int(unlabeled.sum()),
        accepted=int(found.accepted.sum()),
        expected_errors=float((1 - found.certainty[found.accepted]).sum()),
        predicted_per_class=predicted,
        predicted_none=none,
        accepted_per_class=np.bincount(found.top[found.accepted], minlength=count).tolist(),
        pseudo_labels=int((learned.pseudo_labels[unlabeled] >= 0).sum()),
    )
