"""Choosing which items to label next."""

import numpy as np

from fewlabel_models.acquisition.situation import Pick, Situation

__all__ = ["STRATEGIES", "Pick", "Situation", "select"]

STRATEGIES = ("herding", "margin", "least-confidence", "entropy", "coreset", "badge", "random")


def select(strategy: str, situation: Situation, count: int, *, seed: int) -> list[Pick]:
    order = np.random.default_rng(seed).permutation(np.flatnonzero(situation.available))
    return [Pick(int(index), "Drawn at random") for index in order[:count]]
