"""Fitting a head from the store's labels. Every fit starts again from genuine labels."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel_learning.fitting.cascading import Cascaded, with_cascade
from fewlabel_learning.fitting.drift_reference import fit_reference
from fewlabel_learning.fitting.lineup import Lineup
from fewlabel_learning.fitting.material import Material, chosen, gather_all
from fewlabel_learning.fitting.provenance import PoolFigures, Provenance
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.drift.reference import Reference
from fewlabel_models.heads.learner import Learned
from fewlabel_models.statistics.intervals import audit_weights
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.labels.tasks import Task


@dataclass(frozen=True)
class Candidate:
    task: Task
    lineup: Lineup
    material: Material
    learned: Learned | None
    reference: Reference | None
    provenance: Provenance
    cascaded: Cascaded | None


def fit(
    lineup: Lineup,
    task: Task,
    settings: TrainSettings,
    trigger: Literal["train", "refit"],
    incumbent: Workspace | None = None,
) -> Candidate:
    """`incumbent` is what the served head reads."""
    started, known = time.monotonic(), snapshot(task)
    materials = gather_all(lineup, known, transductive=settings.transductive)
    material, choice = chosen(materials, settings, incumbent)
    learned = material.learn(settings)
    if cascaded := with_cascade(material, learned, lineup, settings) if learned else None:
        material, learned = cascaded.material, cascaded.learned
    evidence, accuracy = material.evidence, None
    if learned and len(material.validation):
        right = learned.classify(evidence.validation_vectors).right(evidence.validation_labels)
        weights = audit_weights(material.validation.chances)
        accuracy = float(np.average(right, weights=weights))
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
    return Candidate(task, lineup, material, learned, reference, provenance, cascaded)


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
    unlabeled, count = ~material.evidence.labeled, material.evidence.class_count
    found = learned.classify(material.working.pool.vectors).part(unlabeled)
    rows, given = found.given()
    *predicted, none = np.bincount(given, minlength=count + 1).tolist()
    return PoolFigures(
        unlabeled=int(unlabeled.sum()),
        accepted=int(found.accepted.sum()),
        expected_errors=float((1 - found.certainty[found.accepted]).sum()),
        predicted_per_class=predicted,
        predicted_none=none,
        accepted_per_class=np.bincount(given[found.accepted[rows]], minlength=count).tolist(),
        pseudo_labels=int((learned.pseudo_labels[unlabeled] >= 0).sum()),
    )
