"""From a pool and what is known about it to a calibrated head."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fewlabel_models.calibration import (
    DEFAULT_THRESHOLD,
    fit_temperature,
    fit_threshold,
    match_temperature,
    usual_temperature,
)
from fewlabel_models.class_names import name_examples
from fewlabel_models.cross_check import CrossCheck, cross_check
from fewlabel_models.head import Examples, HeadKind, LinearHead, fit_head, fit_supervised
from fewlabel_models.pool import Pool
from fewlabel_models.pseudo_labels import by_graph, by_threshold

MIN_VALIDATION = 30
_ITERATIONS_PER_ROUND = 6
_CONVERGED = 0.002  # The share of pseudo-labels that may still change.
_CALIBRATION_SAMPLE = 2000
_USUAL_WORTH = 40
_FOLD_CORRECTION = 0.85

Calibration = Literal["validation", "out_of_fold", "none"]
StopReason = Literal["off", "graph_disagrees", "none_accepted", "converged", "round_limit"]


class LearnSettings(BaseModel, frozen=True, extra="forbid"):
    """`threshold` fixes the confidence at which a prediction is accepted, instead of tuning it."""

    pseudo_labels: Literal["graph", "threshold", "off"] = "graph"
    head: HeadKind = "logistic"
    class_names: bool = True
    threshold: float | None = Field(default=None, gt=0, le=1)
    max_rounds: int = Field(default=4, ge=0)


@dataclass(frozen=True)
class Evidence:
    """What is known about the pool.

    `labels` (n,) is -1 where unlabeled. `names` has one per class, or none for images and vectors.
    `name_vectors` (m, D) embed each class's `name_phrase` and then any descriptions, for the
    classes in `name_classes` (m,). Validation items are outside the pool and shape no weights.
    """

    class_count: int
    labels: np.ndarray
    names: Sequence[str]
    name_vectors: np.ndarray
    name_classes: np.ndarray
    validation_vectors: np.ndarray
    validation_labels: np.ndarray

    @property
    def can_validate(self) -> bool:
        return len(self.validation_labels) >= MIN_VALIDATION


class LearnSummary(BaseModel, frozen=True):
    """`rounds` and the counts describe the head that won; `stop_reason` is why no more ran."""

    temperature: float
    calibration: Calibration
    rounds: int
    stop_reason: StopReason
    winner: Literal["pseudo_labels", "class_names", "labels_only"]
    names_used: bool
    pseudo_labels_per_class: list[int] = []


@dataclass(frozen=True)
class Learned:
    """The calibrated `head`, and the one from labels alone to compare it with.

    `pseudo_labels` (n,) is -1 where none was used. `threshold` applies to calibrated confidence.
    """

    head: LinearHead
    supervised: LinearHead
    pseudo_labels: np.ndarray
    threshold: float
    summary: LearnSummary


@dataclass(frozen=True)
class _Candidate:
    head: LinearHead
    pseudo_labels: np.ndarray
    names_used: bool = False
    rounds: int = 0


@dataclass
class _Calibrator:
    """Sets any head's temperature and threshold from the best evidence at hand."""

    pool: Pool
    evidence: Evidence
    settings: LearnSettings
    check: CrossCheck | None
    first: LinearHead
    example_count: int
    source: Calibration = field(init=False)

    def __post_init__(self) -> None:
        fallback: Calibration = "out_of_fold" if self.check else "none"
        self.source = "validation" if self.evidence.can_validate else fallback

    def temperature(self, head: LinearHead) -> float:
        if self.evidence.can_validate:
            logits = head.logits(self.evidence.validation_vectors)
            return fit_temperature(logits, self.evidence.validation_labels)
        # Self-training sharpens a head far more than it improves it. So confidence is held to the
        # accuracy that the head before it expects of itself.
        sample = self.pool.vectors[:: 1 + len(self.pool.vectors) // _CALIBRATION_SAMPLE]
        if not len(sample):
            return 1.0
        modest = self.first.cooled(self._first_temperature())
        return match_temperature(head.logits(sample), modest.probabilities(sample).max(1).mean())

    def _first_temperature(self) -> float:
        usual = usual_temperature(self.example_count)
        if self.check is None:
            return usual
        share = self.check.held_out / (self.check.held_out + _USUAL_WORTH)
        return usual ** (1 - share) * (_FOLD_CORRECTION * self.check.temperature) ** share

    def threshold(self, calibrated: LinearHead) -> float:
        if self.settings.threshold is None and self.evidence.can_validate:
            probabilities = calibrated.probabilities(self.evidence.validation_vectors)
            return fit_threshold(probabilities, self.evidence.validation_labels)
        return self.settings.threshold or DEFAULT_THRESHOLD


def learn(pool: Pool, evidence: Evidence, settings: LearnSettings, *, seed: int) -> Learned | None:
    """Fit on labels, then names, then pseudo-labels. None until two classes have evidence.

    The last head wins, unless there are enough validation labels and an earlier one does better.
    """
    labeled = evidence.labels >= 0
    vectors, labels = pool.vectors[labeled], evidence.labels[labeled]
    supervised = fit_supervised(vectors, labels, evidence.class_count, settings.head)
    unused = np.full(len(labeled), -1)
    candidates = [_Candidate(supervised, unused)] if supervised.known.sum() > 1 else []

    if settings.class_names and len(evidence.name_classes):
        name_vectors, name_classes = name_examples(
            pool, evidence.labels, evidence.names, evidence.name_vectors, evidence.name_classes
        )
        vectors, labels = np.vstack([vectors, name_vectors]), np.r_[labels, name_classes]
    genuine = Examples.balanced(vectors, labels)
    if len(labels) > labeled.sum() and len(np.unique(labels)) > 1:
        named = fit_head(genuine, evidence.class_count, settings.head)
        candidates.append(_Candidate(named, unused, names_used=True))
    if not candidates:
        return None

    check = cross_check(pool, evidence.labels, evidence.class_count, settings.head, seed=seed)
    calibrator = _Calibrator(pool, evidence, settings, check, candidates[-1].head, len(labels))
    rounds, stop_reason = _self_train(candidates[-1], genuine, calibrator)
    best = _best([*candidates, *rounds], evidence)
    temperature = calibrator.temperature(best.head)
    head = best.head.cooled(temperature)
    used = best.pseudo_labels[best.pseudo_labels >= 0]
    summary = LearnSummary(
        temperature=temperature,
        calibration=calibrator.source,
        rounds=best.rounds,
        stop_reason=stop_reason,
        winner="pseudo_labels"
        if len(used)
        else "class_names"
        if best.names_used
        else "labels_only",
        names_used=best.names_used,
        pseudo_labels_per_class=np.bincount(used, minlength=evidence.class_count).tolist(),
    )
    return Learned(head, supervised, best.pseudo_labels, calibrator.threshold(head), summary)


def _self_train(
    last: _Candidate, genuine: Examples, calibrator: _Calibrator
) -> tuple[list[_Candidate], StopReason]:
    """One candidate per round. Each round draws its pseudo-labels afresh."""
    pool, evidence, settings = calibrator.pool, calibrator.evidence, calibrator.settings
    if settings.pseudo_labels == "off":
        return [], "off"
    if settings.pseudo_labels == "graph" and calibrator.check and calibrator.check.graph_disagrees:
        return [], "graph_disagrees"
    rounds: list[_Candidate] = []
    for number in range(1, settings.max_rounds + 1):
        if settings.pseudo_labels == "graph":
            pseudo = by_graph(pool, evidence.labels, last.head)
        else:
            calibrated = last.head.cooled(calibrator.temperature(last.head))
            threshold = calibrator.threshold(calibrated)
            pseudo = by_threshold(pool, evidence.labels, calibrated, threshold)
        if (pseudo.labels < 0).all():
            return rounds, "none_accepted"
        if rounds and np.mean(pseudo.labels != last.pseudo_labels) <= _CONVERGED:
            return rounds, "converged"
        head = fit_head(
            genuine + pseudo.examples(pool, len(genuine.labels)),
            evidence.class_count,
            settings.head,
            start=last.head,
            iterations=_ITERATIONS_PER_ROUND,
        )
        last = _Candidate(head, pseudo.labels, last.names_used, number)
        rounds.append(last)
    return rounds, "round_limit"


def _best(candidates: list[_Candidate], evidence: Evidence) -> _Candidate:
    if not evidence.can_validate:
        return candidates[-1]
    vectors, labels = evidence.validation_vectors, evidence.validation_labels
    return max(reversed(candidates), key=lambda one: np.sum(one.head.predict(vectors) == labels))
