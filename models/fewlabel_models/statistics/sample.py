"""A model's answers beside people's, on a random sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel_models.runtime.classified import Classified


@dataclass(frozen=True)
class Sample:
    """`truth` and `answers` (n,) are positions in `names`, where None is "none of these".

    `confidence` is that of the model's answer. `weights` undo unequal chances of being asked.
    """

    names: Sequence[str | None]
    truth: np.ndarray
    answers: np.ndarray
    confidence: np.ndarray
    accepted: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls,
        truth: Sequence[str | None],
        found: Classified,
        classes: Sequence[str],
        weights: np.ndarray | None = None,
    ) -> "Sample":
        """`classes` names those of the model that gave `found`."""
        options = [*classes, None]
        answers = [options[at] for at in found.answer]
        names = sorted({*truth, *answers}, key=lambda name: (name is None, name))
        index = {name: at for at, name in enumerate(names)}
        said, given = (np.array([index[n] for n in each], np.int64) for each in (truth, answers))
        weights = np.ones(len(truth)) if weights is None else weights
        return cls(names, said, given, found.certainty, found.accepted, weights)

    @property
    def right(self) -> np.ndarray:
        return self.truth == self.answers

    @property
    def none(self) -> int:
        """The position of "none of these", which may lie past the last name."""
        return sum(name is not None for name in self.names)
