"""Labels that the other labels contradict."""

from dataclasses import dataclass

import numpy as np

from fewlabel_learning.fitting.material import Material
from fewlabel_models.heads.calibration import out_of_fold

_MIN_EXAMPLES = 3  # With fewer, holding one out says more about the class than about the label.
_MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Suspect:
    row: int
    label: str | None
    suggestion: str | None
    confidence: float


def likely_mistakes(material: Material, limit: int) -> list[Suspect]:
    """Training labels that a head fitted without them disagrees with, the most doubtful first."""
    rows, labels, names = material.training.rows, material.training.classes, material.known.answers
    examples = np.bincount(labels, minlength=len(names))
    if (examples >= _MIN_EXAMPLES).sum() < 2:
        return []
    vectors = material.workspace.embedded.file.read(rows)
    probabilities = out_of_fold(vectors, labels, material.known.none, seed=0)
    top, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    lead = confidence - probabilities[np.arange(len(rows)), labels]
    doubtful = (top != labels) & (confidence >= _MIN_CONFIDENCE)
    doubtful &= examples[labels] >= _MIN_EXAMPLES
    return [
        Suspect(int(rows[at]), names[labels[at]], names[top[at]], float(confidence[at]))
        for at in np.argsort(-lead, kind="stable")
        if doubtful[at]
    ][:limit]
