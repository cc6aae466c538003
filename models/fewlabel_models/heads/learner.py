"""From a pool and what is known about it to a calibrated head."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.calibrator import Calibration, Calibrator
from fewlabel_models.heads.class_names import Names
from fewlabel_models.heads.cross_check import cross_check
from fewlabel_models.heads.evidence import Evidence, Vouched
from fewlabel_models.heads.linear import (
    Examples,
    HeadKind,
    LinearHead,
    fit_head,
    fit_supervised,
)
from fewlabel_models.heads.pseudo_labels import by_graph, by_threshold, protection_needed
from fewlabel_models.heads.steering import steer
from fewlabel_models.heads.thresholds import unaudited_threshold
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.tags.head import TagHead

_ITERATIONS_PER_ROUND = 6
_COHESIONS = 0.6, 0.78  # Where pseudo-labels start to count, and where they count in full.
_CONVERGED = 0.002  # The share of pseudo-labels that may still change.

Head = LinearHead | TagHead
Winner = Literal["pseudo_labels", "class_names", "labels_only"]
StopReason = Literal["off", "graph_disagrees", "none_accepted", "converged", "round_limit"]


class LearnSettings(BaseModel, frozen=True, extra="forbid"):
    """`threshold` fixes the confidence at which a prediction is accepted, instead of tuning it."""

    pseudo_labels: Literal["graph", "threshold", "off"] = "graph"
    head: HeadKind = "logistic"
    class_names: bool = True
    cascade: bool = True
    threshold: float | None = Field(default=None, gt=0, le=1)
    max_rounds: int = Field(default=4, ge=0)


class Trust(BaseModel, frozen=True):
    """A source of machine labels, of which the fit saw `labels` and used `used`.

    `precision` estimates, for each class and then "none", how often it is right in saying so.
    """

    labels: int
    used: int
    precision: list[float | None]


class LearnSummary(BaseModel, frozen=True):
    """`rounds` and the counts describe the head that won; `stop_reason` is why no more ran."""

    temperature: float
    calibration: Calibration
    rounds: int
    stop_reason: StopReason
    winner: Winner
    names_used: bool
    adapter_share: float | None = None
    pseudo_label_weight: float | None = None
    pseudo_labels_per_class: list[int] = []
    sources: dict[str, Trust] = {}


@dataclass(frozen=True)
class Learned:
    """The calibrated `head`, and the one from labels alone to compare it with.

    `pseudo_labels` (n,) is -1 where none was used. `thresholds` (classes,) apply to the calibrated
    confidence.
    """

    head: Head
    supervised: Head
    pseudo_labels: np.ndarray
    thresholds: np.ndarray
    summary: LearnSummary

    def classify(self, vectors: np.ndarray) -> Classified:
        return self.head.classify(vectors, self.thresholds)


@dataclass(frozen=True)
class _Candidate:
    head: LinearHead
    pseudo_labels: np.ndarray
    names_used: bool = False
    rounds: int = 0

    @property
    def source(self) -> Winner:
        if self.rounds:
            return "pseudo_labels"
        return "class_names" if self.names_used else "labels_only"


def learn(
    pool: Pool,
    answered: Evidence,
    settings: LearnSettings,
    *,
    seed: int,
    vouched: Vouched | None = None,
) -> Learned | None:
    """Fit on labels, then names, then pseudo-labels. None until two answers have evidence.

    The last head wins, unless there are enough validation labels and an earlier one does better.
    `vouched` are the labels to fit on, if machines added some. Only people's can check the head.
    """
    evidence = answered if vouched is None else replace(answered, labels=vouched.labels)
    labeled, count = evidence.labels >= 0, evidence.class_count
    vectors, labels = pool.vectors[labeled], evidence.labels[labeled]
    supervised = fit_supervised(vectors, labels, count, settings.head)
    unused = np.full(len(labeled), -1)
    candidates = [_Candidate(supervised, unused)] if supervised.known.sum() > 1 else []

    names = Names.of(pool, evidence, wanted=settings.class_names)
    name_vectors, name_classes = names.examples(pool, evidence.labels)
    genuine = Examples.balanced(
        np.vstack([vectors, name_vectors]), np.r_[labels, name_classes], count
    )
    if len(name_classes) and len(np.unique(genuine.labels)) > 1:
        candidates.append(_Candidate(fit_head(genuine, count, settings.head), unused, True))
    if not candidates:
        return None

    check = cross_check(pool, answered.labels, count, settings.head, seed=seed)
    ceiling = vouched.accuracy if vouched else 1
    calibrator = Calibrator(
        pool, evidence, check, candidates[-1].head, len(genuine.labels), ceiling
    )
    adapter_share = None
    # "None" has no name, and its many parts need weights that are free.
    if count not in labels and settings.head == "logistic":
        steered, seen = (
            steer(pool, evidence.labels, names, genuine),
            np.r_[pool.sample, genuine.vectors],
        )
        as_bold = steered.head.cooled(steered.head.spread(seen) / calibrator.first.spread(seen))
        candidates.append(_Candidate(as_bold, unused, steered.names_used))
        adapter_share = steered.adapter_share
    weight = _pseudo_label_weight(candidates[-1].head, calibrator, settings)
    rounds, stop_reason = _self_train(candidates[-1], genuine, weight, calibrator, settings)
    best = _best([*candidates, *rounds], evidence)
    temperature = calibrator.temperature(best.head)
    head = best.head.cooled(temperature)
    used = best.pseudo_labels[best.pseudo_labels >= 0]
    summary = LearnSummary(
        temperature=temperature,
        calibration=calibrator.source,
        rounds=best.rounds,
        stop_reason=stop_reason,
        winner=best.source,
        names_used=best.names_used,
        adapter_share=adapter_share,
        pseudo_label_weight=weight if best.rounds else 0,
        pseudo_labels_per_class=np.bincount(used, minlength=evidence.class_count).tolist(),
    )
    fixed = settings.threshold
    thresholds = np.full(evidence.class_count, fixed) if fixed else calibrator.thresholds(head)
    return Learned(head, supervised, best.pseudo_labels, thresholds, summary)


def _pseudo_label_weight(
    head: LinearHead, calibrator: Calibrator, settings: LearnSettings
) -> float:
    """The graph has a say only as far as the classes are clusters."""
    if settings.pseudo_labels != "graph":
        return float(settings.pseudo_labels == "threshold")
    if calibrator.check and calibrator.check.graph_disagrees:
        return 0
    cohesion = calibrator.pool.cohesion(head.predict(calibrator.pool.vectors))
    return float(np.interp(cohesion, _COHESIONS, [0, 1]))


def _self_train(
    first: _Candidate,
    genuine: Examples,
    weight: float,
    calibrator: Calibrator,
    settings: LearnSettings,
) -> tuple[list[_Candidate], StopReason]:
    """One candidate per round, `weight` of the way from `first`. Pseudo-labels are drawn afresh."""
    pool, evidence, last = calibrator.pool, calibrator.evidence, first
    if not weight:
        return [], "off" if settings.pseudo_labels == "off" else "graph_disagrees"
    protection = protection_needed(evidence.class_labels, evidence.class_count)
    background = genuine.background(evidence.class_count)
    rounds: list[_Candidate] = []
    for number in range(1, settings.max_rounds + 1):
        if settings.pseudo_labels == "graph":
            pseudo = by_graph(pool, evidence.labels, last.head)
        else:
            calibrated = last.head.cooled(calibrator.temperature(last.head))
            threshold = settings.threshold or unaudited_threshold(evidence.target_precision)
            pseudo = by_threshold(pool, evidence.labels, calibrated, threshold)
        if (pseudo.labels < 0).all():
            return rounds, "none_accepted"
        if rounds and np.mean(pseudo.labels != last.pseudo_labels) <= _CONVERGED:
            return rounds, "converged"
        head = fit_head(
            genuine + pseudo.examples(pool, genuine, protection, evidence.class_count),
            evidence.class_count,
            settings.head,
            start=last.head,
            background=background,
            iterations=_ITERATIONS_PER_ROUND,
        )
        if weight < 1:
            scale = first.head.spread(pool.sample) / head.spread(pool.sample)
            head = head.toward(first.head, (1 - weight) / (1 - weight + weight * scale))
        last = _Candidate(head, pseudo.labels, last.names_used, number)
        rounds.append(last)
    return rounds, "round_limit"


def _best(candidates: list[_Candidate], evidence: Evidence) -> _Candidate:
    if not evidence.can_validate:
        return candidates[-1]
    vectors, labels = evidence.validation_vectors, evidence.validation_labels
    return max(reversed(candidates), key=lambda one: np.sum(one.head.predict(vectors) == labels))
