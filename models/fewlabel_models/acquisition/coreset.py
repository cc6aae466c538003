"""Core-set selection (Sener and Savarese, 2018): always the item farthest from any chosen one."""

from collections.abc import Iterator

import numpy as np

from fewlabel_models.acquisition.situation import Pick, Situation
from fewlabel_models.geometry.neighbours import nearest


def coreset(situation: Situation, count: int, random: np.random.Generator) -> Iterator[Pick]:
    candidates, covered = situation.candidates, situation.covered
    vectors = situation.pool.vectors[candidates]
    closest = np.full(len(candidates), -1.0)
    if len(covered):
        closest = nearest(vectors, situation.pool.vectors[covered], 1).similarities[:, 0]
    for _ in range(count):
        row = closest.argmin()
        yield Pick(int(candidates[row]), "The item least like any labeled so far")
        closest = np.maximum(closest, vectors @ vectors[row])
        closest[row] = np.inf
