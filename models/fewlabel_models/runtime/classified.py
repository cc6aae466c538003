"""What a model says of some inputs, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np

from fewlabel_models.answers import Label

if TYPE_CHECKING:  # The client uses this module, and has no need of SciPy.
    from fewlabel_models.drift.territory import Located

_SURELY_NONE = 0.95


@dataclass(frozen=True)
class Classified:
    """For n inputs: `probabilities` (n, classes + 1), with "none" last; the rest (n,).

    `top` is the likeliest class. `answer` is that, or the number of classes if "none" is likelier,
    and `certainty` is its probability. `unfamiliar` is farther from the pool than 95% of the inputs
    that the model was made for.
    """

    probabilities: np.ndarray
    top: np.ndarray
    answer: np.ndarray
    certainty: np.ndarray
    accepted: np.ndarray
    unfamiliar: np.ndarray
    located: "Located | None"

    @classmethod
    def of(
        cls, probabilities: np.ndarray, thresholds: np.ndarray, located: "Located | None" = None
    ) -> "Classified":
        top, answer = probabilities[:, :-1].argmax(axis=1), probabilities.argmax(axis=1)
        certainty = probabilities.max(axis=1)
        unfamiliar = located.unfamiliar if located else np.zeros(len(top), bool)
        accepted = (answer == top) & (certainty >= thresholds[top]) & ~unfamiliar
        return cls(probabilities, top, answer, certainty, accepted, unfamiliar, located)

    @staticmethod
    def joined(parts: Sequence["Classified"]) -> "Classified":
        arrays = {n: np.concatenate([vars(each)[n] for each in parts]) for n in parts[0]._arrays}
        places = [each.located for each in parts if each.located]
        return type(parts[0])(**arrays, located=places[0].joined(places) if places else None)

    @property
    def sure(self) -> np.ndarray:
        """Marks the answers that serve as pseudo-labels: the accepted, and the plain "none"."""
        return self.accepted | ((self.probabilities[:, -1] >= _SURELY_NONE) & ~self.unfamiliar)

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and the column of `probabilities`, of everything that the model answers."""
        return np.arange(len(self.answer)), self.answer

    def labels(self, names: Sequence[str]) -> list[Label]:
        options = [*names, None]
        return [options[at] for at in self.answer]

    def right(self, labels: np.ndarray) -> np.ndarray:
        return self.answer == labels

    @property
    def _arrays(self) -> list[str]:
        return [name for name in vars(self) if name != "located"]

    def part(self, rows: slice | np.ndarray) -> Self:
        arrays = {name: vars(self)[name][rows] for name in self._arrays}
        return type(self)(**arrays, located=self.located.part(rows) if self.located else None)


@dataclass(frozen=True)
class Tagged(Classified):
    """`chosen` (n, tags) is the answer, and `certainty` the probability that all of it is right.

    The tags' probabilities are independent, and "none" is no tag at all. `answer` is the likeliest
    of the chosen, which is what drift watches.
    """

    chosen: np.ndarray

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.nonzero(np.c_[self.chosen, ~self.chosen.any(axis=1)])
        return rows, columns

    def labels(self, names: Sequence[str]) -> list[Label]:
        return [sorted(compress(names, row)) for row in self.chosen]

    def right(self, labels: np.ndarray) -> np.ndarray:
        return ((self.chosen == labels) | (labels < 0)).all(axis=1)
