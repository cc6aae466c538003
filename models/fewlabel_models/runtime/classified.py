"""What a model says of some inputs, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # The client uses this module, and has no need of SciPy.
    from fewlabel_models.drift.territory import Located

_SURELY_NONE = 0.95
_ARRAYS = ("probabilities", "top", "answer", "accepted", "unfamiliar")


@dataclass(frozen=True)
class Classified:
    """For n inputs: `probabilities` (n, classes + 1), with "none" last; the rest (n,).

    `top` is the likeliest class. `answer` is that, or the number of classes if "none" is likelier.
    `unfamiliar` is farther from the pool than 95% of the inputs that the model was made for.
    """

    probabilities: np.ndarray
    top: np.ndarray
    answer: np.ndarray
    accepted: np.ndarray
    unfamiliar: np.ndarray
    located: "Located | None"

    @classmethod
    def of(
        cls, probabilities: np.ndarray, thresholds: np.ndarray, located: "Located | None" = None
    ) -> "Classified":
        top, answer = probabilities[:, :-1].argmax(axis=1), probabilities.argmax(axis=1)
        unfamiliar = located.unfamiliar if located else np.zeros(len(top), bool)
        accepted = (answer == top) & (probabilities.max(axis=1) >= thresholds[top]) & ~unfamiliar
        return cls(probabilities, top, answer, accepted, unfamiliar, located)

    @classmethod
    def joined(cls, parts: Sequence["Classified"]) -> "Classified":
        arrays = {name: np.concatenate([vars(each)[name] for each in parts]) for name in _ARRAYS}
        places = [each.located for each in parts if each.located]
        return cls(**arrays, located=places[0].joined(places) if places else None)

    @property
    def certainty(self) -> np.ndarray:
        """The probability of `answer`."""
        return self.probabilities.max(axis=1)

    @property
    def sure(self) -> np.ndarray:
        """Marks the answers that serve as pseudo-labels: the accepted, and the plain "none"."""
        return self.accepted | ((self.probabilities[:, -1] >= _SURELY_NONE) & ~self.unfamiliar)

    def part(self, rows: slice | np.ndarray) -> "Classified":
        arrays = {name: vars(self)[name][rows] for name in _ARRAYS}
        return Classified(**arrays, located=self.located.part(rows) if self.located else None)
