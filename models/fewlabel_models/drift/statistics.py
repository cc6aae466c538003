"""Tests of a window of ranks against the reference."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fewlabel_models.drift.reference import UNFAMILIAR_SHARE, Reference


@dataclass(frozen=True)
class DriftTest:
    name: str
    value: float
    limit: float

    @property
    def fired(self) -> bool:
        return self.value > self.limit


def drift_tests(ranks: np.ndarray, reference: Reference) -> list[DriftTest]:
    noise = 1 / len(ranks) + 1 / len(reference.confidences)
    drop = 1 - 2 * float(ranks["confidence"].mean())
    share = float((ranks["distance"] > 1 - UNFAMILIAR_SHARE).mean())
    spread = (UNFAMILIAR_SHARE * (1 / len(ranks) + 1 / len(reference.distances))) ** 0.5
    return [
        DriftTest("confidence", drop, float(ndtri(0.998) * (noise / 3) ** 0.5)),
        DriftTest("novelty", share, UNFAMILIAR_SHARE + 3 * spread),
    ]
