"""A model's answers beside people's, on a random sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel_models.answers import Answer
from fewlabel_models.runtime.classified import Classified, Tagged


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

    @property
    def claims(self) -> np.ndarray:
        """Marks the items that the model puts in some class."""
        return self.answers != self.none

    @property
    def wanted(self) -> np.ndarray:
        """Marks those that people did."""
        return self.truth != self.none

    @property
    def unjudged(self) -> np.ndarray:
        """Marks the answers that may be wrong in a way that nobody was asked about."""
        return np.zeros(len(self.truth), bool)

    def by_class(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each class's name, the items that the model puts there, and those that people did."""
        for at, name in enumerate(self.names):
            if name is not None:
                yield name, self.answers == at, self.truth == at


@dataclass(frozen=True)
class TagSample(Sample):
    """`truth` and `answers` are (n, tags). An answer is right if no tag is wrong or missing."""

    @property
    def right(self) -> np.ndarray:
        return ((self.truth == self.answers) | (self.truth < 0)).all(axis=1)

    @property
    def claims(self) -> np.ndarray:
        return self.answers.sum(axis=1) > 0

    @property
    def wanted(self) -> np.ndarray:
        return (self.truth > 0).sum(axis=1) > 0

    @property
    def unjudged(self) -> np.ndarray:
        return self.right & (self.answers & (self.truth < 0)).any(axis=1)

    def by_class(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for name, said, truth in zip(self.names, self.answers.T, self.truth.T, strict=True):
            yield str(name), said & (truth >= 0), truth > 0


def sample_of(
    truth: Sequence[Answer],
    found: Classified,
    classes: Sequence[str],
    weights: np.ndarray | None = None,
) -> Sample:
    """`classes` names those of the model that gave `found`."""
    if not isinstance(found, Tagged):
        return Sample.of(
            [min(each.classes, default=None) for each in truth], found, classes, weights
        )
    names = sorted(set(classes).union(*(each.classes for each in truth)))
    index = {name: at for at, name in enumerate(names)}
    said, given = (
        np.zeros((len(truth), len(names)), np.int8),
        np.zeros((len(truth), len(names)), bool),
    )
    for row, each in enumerate(truth):
        said[row, [index[name] for name in each.unasked if name in index]] = -1
        said[row, [index[name] for name in each.classes]] = 1
    for name, chosen in zip(classes, found.chosen.T, strict=True):
        given[:, index[name]] |= chosen
    weights = np.ones(len(truth)) if weights is None else weights
    return TagSample(names, said, given, found.certainty, found.accepted, weights)
