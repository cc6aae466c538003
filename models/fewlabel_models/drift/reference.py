"""How a model version scores inputs that it was not fitted on."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from fewlabel_models.drift.prototypes import summarise
from fewlabel_models.head import LinearHead
from fewlabel_models.neighbours import nearest, unit

UNFAMILIAR_SHARE = 0.05
_ENOUGH = 100

RANKS = np.dtype([(name, "<f4") for name in ("confidence", "distance", "label")])


@dataclass(frozen=True)
class Reference:
    prototypes: np.ndarray
    distances: np.ndarray
    confidences: np.ndarray
    class_counts: np.ndarray

    @classmethod
    def fit(
        cls, head: LinearHead, pool: np.ndarray, held_out: np.ndarray, base_width: int
    ) -> "Reference":
        prototypes, left_out = summarise(unit(pool[:, :base_width]))
        distances = _distances(held_out, prototypes)
        if len(held_out) < _ENOUGH:
            distances = np.r_[distances, left_out[:2000]]
        probabilities = head.probabilities(held_out if len(held_out) >= 20 else pool[:2000])
        counts = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1])
        return cls(prototypes, np.sort(distances), np.sort(probabilities.max(axis=1)), counts)

    @classmethod
    def read(cls, path: Path) -> "Reference":
        with np.load(path) as arrays:
            return cls(**arrays)

    def write(self, path: Path) -> None:
        np.savez(path, **{each.name: getattr(self, each.name) for each in fields(self)})

    @cached_property
    def farthest_familiar(self) -> float:
        return float(np.quantile(self.distances, 1 - UNFAMILIAR_SHARE, method="higher")) + 1e-5

    def distance(self, vectors: np.ndarray) -> np.ndarray:
        return _distances(vectors, self.prototypes)

    def ranks(
        self,
        top: np.ndarray,
        confidence: np.ndarray,
        distance: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        ranks = np.empty(len(top), RANKS)
        ranks["confidence"] = _rank(self.confidences, confidence, random)
        ranks["distance"] = _rank(self.distances, distance, random)
        labels = np.repeat(np.arange(len(self.class_counts)), self.class_counts)
        ranks["label"] = _rank(labels, top, random)
        return ranks


def _distances(vectors: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    return 1 - nearest(unit(vectors[:, : prototypes.shape[1]]), prototypes, 1).similarities[:, 0]


def _rank(rising: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    below, through = rising.searchsorted(values), rising.searchsorted(values, "right")
    return (below + random.random(len(values)) * (through - below + 1)) / (len(rising) + 1)
