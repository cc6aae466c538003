"""The head for tags: a probability for each, and a cut from which the tag is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from fewlabel_models.drift.territory import Located
from fewlabel_models.runtime.classified import Tagged

_UNKNOWN_BIAS = -30.0


@dataclass(frozen=True)
class TagHead:
    """Sigmoids of `vectors @ weights + bias`, with the calibration folded in.

    Tags go together, so the product of their probabilities is raised to `power` to give the whole
    answer's.
    """

    weights: np.ndarray
    bias: np.ndarray
    cuts: np.ndarray
    power: float = 1.0

    @property
    def class_count(self) -> int:
        return len(self.bias)

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors @ self.weights + self.bias).reshape(len(vectors), self.class_count)

    def answers(self, vectors: np.ndarray) -> np.ndarray:
        """Each tag's probability, and in a last column that of no tag."""
        return self.classify(vectors, np.ones(1)).probabilities

    def classify(
        self,
        vectors: np.ndarray,
        thresholds: np.ndarray,
        located: Located | None = None,
        merged: list[int] | None = None,
    ) -> Tagged:
        """As `LinearHead.classify`. The whole answer is accepted or not, by one threshold."""
        each = expit(self.logits(vectors))
        chosen = each >= self.cuts
        if merged:
            members = np.equal.outer(np.arange(max(merged) + 1), merged)
            each, chosen = (
                np.stack([x[:, m].max(axis=1) for m in members], 1) for x in (each, chosen)
            )
        none = (1 - each).prod(axis=1) ** self.power
        certainty = np.where(chosen, each, 1 - each).prod(axis=1) ** self.power
        top, some = (each + chosen).argmax(axis=1), chosen.any(axis=1)
        unfamiliar = located.unfamiliar if located else np.zeros(len(top), bool)
        accepted = some & (certainty >= thresholds.max()) & ~unfamiliar
        answer = np.where(some, top, each.shape[1])
        probabilities = np.c_[each, none]
        return Tagged(probabilities, top, answer, certainty, accepted, unfamiliar, located, chosen)

    def tells_apart(self, names: Sequence[str]) -> bool:
        return True

    def shares(self, vectors: np.ndarray) -> np.ndarray:
        found = self.classify(vectors, np.ones(1))
        return (
            np.eye(self.class_count + 1, dtype="f4")[found.answer]
            * found.certainty.clip(1e-9)[:, None]
        )

    def with_columns(self, columns: np.ndarray) -> "TagHead":
        """The tags at `columns`, in that order. -1 adds one that is never given."""
        bias = np.where(columns >= 0, self.bias[columns], _UNKNOWN_BIAS).astype(np.float32)
        weights = self.weights[:, columns] * (columns >= 0)
        return replace(self, weights=weights, bias=bias, cuts=self.cuts[columns])
