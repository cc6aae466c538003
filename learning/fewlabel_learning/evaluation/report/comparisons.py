"""What more labels, the adapter, pseudo-labels and machines each add, on the validation labels."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fewlabel_learning.fitting.material import Material
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.linear import fit_supervised
from fewlabel_models.replies import Interval
from fewlabel_models.statistics.intervals import audit_weights, paired_gain, tally, wilson

_CURVE_POINTS = 5
_WORTHWHILE = 0.02


class Step(BaseModel):
    """`gain` is over the step before, on the same items."""

    name: str
    labels: int
    accuracy: float
    interval: Interval
    gain: float | None = None
    gain_interval: Interval | None = None


class Comparisons(BaseModel):
    learning_curve: list[Step] = []
    contributions: list[Step] = []
    more_labels: Literal["paying", "not_paying", "unclear"] = "unclear"


def compare(material: Material, settings: TrainSettings) -> Comparisons:
    """Refits the head on the first half, quarter, ... of the labels, in the order given."""
    total, evidence = len(material.training), material.evidence
    if not len(material.validation):
        return Comparisons()
    # The labels that score these heads must not tune them as well.
    blind = replace(
        evidence,
        validation_vectors=evidence.validation_vectors[:0],
        validation_labels=evidence.validation_labels[:0],
    )

    def right(seen: Evidence, **changes: object) -> np.ndarray | None:
        chosen = settings.model_copy(update={"learn": settings.learn.model_copy(update=changes)})
        if (learned := material.learn(chosen, seen)) is None:
            return None
        return learned.classify(evidence.validation_vectors).right(evidence.validation_labels)

    curve = []
    for size in sorted({total >> halvings for halvings in range(_CURVE_POINTS)}):
        labels = material.working.labels(material.training.where(np.arange(total) < size))
        if (hits := right(replace(blind, labels=labels))) is not None:
            curve.append((f"{size} labels", size, hits))
    if not curve:
        return Comparisons()

    stages, spec = [], material.workspace.encoder.spec
    sources, blind = blind.machines, replace(blind, machines={})
    if (hits := right(blind, class_names=False, pseudo_labels="off")) is not None:
        adapted = spec.base_width < spec.dimensions and material.known.kind == "class"
        if adapted:
            stages.append(("Labels alone", total, _without_adapter(material, spec.base_width)))
        stages.append(("+ adapter" if adapted else "Labels alone", total, hits))
        named = settings.learn.class_names and len(evidence.name_classes)
        if named and (hits := right(blind, pseudo_labels="off")) is not None:
            stages.append(("+ class names", total, hits))
        hits = right(blind) if sources else curve[-1][2]
        if settings.learn.pseudo_labels != "off" and hits is not None:
            stages.append(("+ pseudo-labels", total, hits))
    for count, source in enumerate(sources, 1):
        if (hits := right(replace(blind, machines=dict([*sources.items()][:count])))) is not None:
            stages.append((f"+ labels from {source}", total, hits))
    weights = audit_weights(material.validation.chances)
    steps = _steps(curve, weights)
    return Comparisons(
        learning_curve=steps, contributions=_steps(stages, weights), more_labels=_outlook(steps[-1])
    )


def _without_adapter(material: Material, width: int) -> np.ndarray:
    evidence, training = material.evidence, material.training
    vectors = unit(material.workspace.embedded.file.read(training.rows)[:, :width])
    head = fit_supervised(vectors, training.classes, evidence.class_count)
    predicted = head.predict(unit(evidence.validation_vectors[:, :width]))
    return predicted == evidence.validation_labels


def _steps(runs: list[tuple[str, int, np.ndarray]], weights: np.ndarray) -> list[Step]:
    steps = []
    for at, (name, labels, right) in enumerate(runs):
        hits, count = tally(right, weights)
        step = Step(name=name, labels=labels, accuracy=hits / count, interval=wilson(hits, count))
        if at:
            step.gain, step.gain_interval = paired_gain(right, runs[at - 1][2], weights)
        steps.append(step)
    return steps


def _outlook(last: Step) -> Literal["paying", "not_paying", "unclear"]:
    """Judged by the interval of what the last doubling of the labels gained."""
    if last.gain_interval is None:
        return "unclear"
    low, high = last.gain_interval
    return "paying" if low > 0 else "not_paying" if high < _WORTHWHILE else "unclear"
