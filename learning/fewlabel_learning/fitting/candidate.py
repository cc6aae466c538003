"""Fitting a head from the store's labels. Every fit starts again from genuine labels."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel_learning.fitting.drift_reference import fit_reference
from fewlabel_learning.fitting.provenance import EncoderOrigin, PoolFigures, Provenance
from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_learning.fitting.working_set import WorkingSet
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.drift.reference import Reference
from fewlabel_models.heads.class_names import name_phrase
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.learner import Learned, learn
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.statistics.intervals import audit_weights
from fewlabel_store.labels.snapshot import Audited, Labeled, Snapshot, snapshot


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
    material: Material
    learned: Learned | None
    reference: Reference | None
    provenance: Provenance


def gather(workspace: Workspace, *, transductive: bool) -> Material:
    known = snapshot(workspace.project.task())
    working = workspace.working_sets.get(known, transductive=transductive)
    training = known.training.where(np.isin(known.training.rows, working.rows))
    validation = known.validation.where(workspace.embedded.file.has(known.validation.rows))

    spec = workspace.encoder.spec
    names = known.classes if spec.kind == "text" and spec.backbone != NO_BACKBONE else []
    phrases = [(name_phrase(name).strip() or name, at) for at, name in enumerate(names)]
    phrases += [(text, at) for at, text in enumerate(known.descriptions[: len(names)]) if text]
    name_vectors = [workspace.phrase_vector(phrase) for phrase, _ in phrases]
    evidence = Evidence(
        class_count=len(known.classes),
        labels=working.labels(training),
        names=names,
        name_vectors=np.array(name_vectors, np.float32).reshape(-1, spec.dimensions),
        name_classes=np.array([at for _, at in phrases], np.int64),
        validation_vectors=workspace.embedded.file.read(validation.rows),
        validation_labels=validation.classes,
        reserved_vectors=workspace.embedded.vectors(known.reserved),
        target_precision=known.target_precision,
    )
    return Material(workspace, known, working, training, validation, evidence)


def fit(
    workspace: Workspace, origin: EncoderOrigin, trigger: Literal["train", "refit"]
) -> Candidate:
    started, settings = time.monotonic(), origin.settings
    material = gather(workspace, transductive=settings.transductive)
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
        origin=origin,
        target_precision=evidence.target_precision,
        training_labels=len(material.training),
        labels_left_out=len(material.known.training) - len(material.training),
        selections=Counter(material.known.selections),
        validation_labels=len(material.validation),
        validation_accuracy=accuracy,
        pool=_pool_figures(material, learned) if learned else None,
        learning=learned.summary if learned else None,
        seconds=time.monotonic() - started,
    )
    return Candidate(material, learned, reference, provenance)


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
