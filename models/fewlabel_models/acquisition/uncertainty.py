"""Uncertainty sampling (Settles, 2009), by three measures of the head's doubt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from fewlabel_models.acquisition.herding import herding
from fewlabel_models.acquisition.situation import Pick, Situation
from fewlabel_models.heads.linear import margins, softmax


@dataclass(frozen=True)
class Uncertainty:
    """Ranks by `certainty` of the probabilities, lowest first. Herds until there is a head."""

    certainty: Callable[[np.ndarray], np.ndarray]
    reason: Callable[[float], str]

    def __call__(
        self, situation: Situation, count: int, random: np.random.Generator
    ) -> Iterator[Pick]:
        logits = situation.logits()
        if logits is None:
            yield from herding(situation, count, random)
            return
        candidates, scores = situation.candidates, self.certainty(softmax(logits))
        for row in np.argsort(scores, kind="stable"):
            yield Pick(int(candidates[row]), self.reason(scores[row]))


margin = Uncertainty(margins, lambda lead: f"The top class leads the next by only {lead:.0%}")
least_confidence = Uncertainty(
    lambda probabilities: probabilities.max(axis=1),
    lambda top: f"The top class has a probability of only {top:.0%}",
)
entropy = Uncertainty(
    lambda probabilities: -entr(probabilities).sum(axis=1),
    lambda negated: f"The model is torn between about {np.exp(-negated):.1f} classes",
)
