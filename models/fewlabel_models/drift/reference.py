"""How a model version scores inputs that it was not fitted on, and where a new one ranks.

A rank is uniform on (0, 1) for unshifted traffic whichever version gave it. So a window of ranks
carries across refits, without raising an alarm or hiding one.
"""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from fewlabel_models.drift.territory import SPOT, Territory
from fewlabel_models.runtime.classified import Classified

_UNSEEN_FALL = 0.9  # Under a shift, accuracy falls almost twice as far as confidence does.
_UNSEEN_NOVELTY = 0.8  # Inputs of a new class show only about half of their harm.
_MOST_UNSEEN_NOVELTY = 0.06

SCORES = np.dtype(
    [
        ("confidence", "<f4"),
        ("discounted", "<f4"),  # Confidence, less for a class given to a distant input.
        ("shortfall", "<f4"),  # How far confidence lies below the reference's mean.
        ("confidence_rank", "<f4"),
        ("class_rank", "<f4"),  # Uniform within the answer's stretch of `class_edges`.
        ("accepted", "?"),
        ("unfamiliar", "?"),
        ("taught", "?"),  # Familiar thanks to labels on inputs that the reference has none of.
        ("territory", "<u4"),
        ("spot", SPOT),
    ]
)
"""All that monitoring keeps of a prediction."""


def strangeness(distance_ranks: np.ndarray) -> np.ndarray:
    """Near 0 for most inputs, and near 1 for the farthest few percent."""
    return distance_ranks**6


def even_ranks(values: np.ndarray) -> np.ndarray:
    return (values.argsort().argsort() + 0.5) / len(values)


@dataclass(frozen=True)
class Reference:
    """`confidences` rise. `trusted` is the share of confidence left after `strangeness`."""

    territory: Territory
    confidences: np.ndarray
    class_counts: np.ndarray
    trusted: float

    @classmethod
    def of(
        cls, territory: Territory, probabilities: np.ndarray, typical: Classified
    ) -> "Reference":
        """`probabilities` (m, answers) are of inputs that the head was not fitted on.

        `typical` holds some inputs from the pool's distribution, classified and located.
        """
        counts = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1])
        assert typical.located is not None
        doubts = _doubts(typical, even_ranks(typical.located.distance))
        trusted = 1 - np.average(doubts, weights=typical.certainty)
        return cls(territory, np.sort(probabilities.max(axis=1)), counts, float(trusted))

    @classmethod
    def read(cls, path: Path) -> "Reference":
        with np.load(path) as arrays:
            territory = Territory(**{each.name: arrays[each.name] for each in fields(Territory)})
            trusted = float(arrays["trusted"])
            return cls(territory, arrays["confidences"], arrays["class_counts"], trusted)

    def write(self, path: Path) -> None:
        arrays = {each.name: getattr(self.territory, each.name) for each in fields(Territory)}
        arrays |= {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        np.savez(path, **arrays)

    @property
    def accuracy(self) -> float | None:
        """The accuracy that the version expects of itself without drift."""
        return float(self.confidences.mean()) if len(self.confidences) else None

    @property
    def class_edges(self) -> np.ndarray:
        """(answers + 1,) from 0 to 1. Each answer gets its share, and one never seen a sliver."""
        totals = np.r_[0, np.cumsum(self.class_counts + 0.1)]
        return totals / totals[-1]

    def scores(self, found: Classified, random: np.random.Generator) -> np.ndarray:
        """`SCORES` for n predictions. `random` breaks ties, which keeps the ranks uniform."""
        territory, edges = self.territory, self.class_edges
        top, confidence, located = found.answer, found.certainty, found.located
        assert located is not None
        scores = np.empty(len(top), SCORES)
        scores["confidence"], scores["accepted"] = confidence, found.accepted
        distance_rank = _rank(territory.distances, located.distance, random)
        scores["discounted"] = confidence * (1 - _doubts(found, distance_rank)) / self.trusted
        scores["shortfall"] = 0 if self.accuracy is None else self.accuracy - confidence
        scores["confidence_rank"] = _rank(self.confidences, confidence, random)
        scores["unfamiliar"] = located.unfamiliar
        scores["taught"] = taught = (located.distance < located.pool_distance) & ~located.unfamiliar
        start, end = np.where(taught, 0, edges[top]), np.where(taught, 1, edges[top + 1])
        scores["class_rank"] = random.uniform(start, end)
        scores["territory"] = territory.key
        scores["spot"]["cell"], scores["spot"]["distance"] = located.cell, located.pool_distance
        return scores


def estimated_accuracy(scores: np.ndarray) -> float:
    """Mean calibrated confidence, less the larger of two allowances for a shift.

    One is for inputs that are stranger than usual, the other for a fall in confidence. Inputs
    of a new class are always wrong, yet many look ordinary, so the allowance grows by a few points.
    """
    confidence = scores["confidence"].mean()
    strange = confidence - scores["discounted"].mean()
    allowance = max(0, strange, _UNSEEN_FALL * scores["shortfall"].mean())
    allowance += min(_UNSEEN_NOVELTY * allowance, _MOST_UNSEEN_NOVELTY)
    return float(max(0, confidence - allowance))


def _doubts(found: Classified, distance_ranks: np.ndarray) -> np.ndarray:
    """A strange input is likely to fit no class, so "none" is not doubted for it."""
    return strangeness(distance_ranks) * (found.answer == found.top)


def _rank(rising: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    below, through = rising.searchsorted(values), rising.searchsorted(values, "right")
    return random.uniform(below, through + 1) / (len(rising) + 1)
