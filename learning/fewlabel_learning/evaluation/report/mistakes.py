"""Labels that the other labels contradict."""

from dataclasses import dataclass

import numpy as np

from fewlabel_learning.fitting.material import Material
from fewlabel_models.answers import Label

_MIN_EXAMPLES = 3  # With fewer, holding one out says more about the class than about the label.
_MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Suspect:
    row: int
    label: Label
    suggestion: Label
    confidence: float


def likely_mistakes(material: Material, limit: int) -> list[Suspect]:
    """Training labels that a head fitted without them disagrees with, the most doubtful first."""
    known, training = material.known, material.training
    common = known.tally(training) >= _MIN_EXAMPLES
    if common.sum() < 2:
        return []
    vectors = material.workspace.embedded.file.read(training.rows)
    found = material.method.out_of_fold(vectors, training.classes, known.none)
    doubtful = ~found.right(training.classes) & (found.certainty >= _MIN_CONFIDENCE)
    if known.kind == "tags":  # A rare tag that is missed says nothing against the label.
        doubtful &= ~(training.classes[:, ~common[:-1]] > 0).any(axis=1)
        lead = found.certainty
    else:
        doubtful &= common[training.classes]
        lead = found.certainty - found.probabilities[np.arange(len(training)), training.classes]
    given, suggested = known.said(training), found.labels(known.classes)
    return [
        Suspect(int(training.rows[at]), given[at].label, suggested[at], float(found.certainty[at]))
        for at in np.argsort(-lead, kind="stable")
        if doubtful[at]
    ][:limit]
