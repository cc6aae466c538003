"""Choosing which items to label next.

A rule yields candidates, best first. Ties go to the lowest position in the pool.
"""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from fewlabel_models.acquisition import badge, coreset, herding, uncertainty, uniform
from fewlabel_models.acquisition.situation import Pick, Situation
from fewlabel_models.errors import InvalidInput
from fewlabel_models.geometry.neighbours import nearest

__all__ = ["STRATEGIES", "Pick", "Situation", "select"]

_RULES: dict[str, Callable[[Situation, int, np.random.Generator], Iterator[Pick]]] = {
    "herding": herding.herding,
    "margin": uncertainty.margin,
    "least-confidence": uncertainty.least_confidence,
    "entropy": uncertainty.entropy,
    "coreset": coreset.coreset,
    "badge": badge.badge,
    "random": uniform.uniform,
}
STRATEGIES = tuple(_RULES)
_DUPLICATE_SIMILARITY = 0.99


def select(strategy: str, situation: Situation, count: int, *, seed: int) -> list[Pick]:
    """`count` distinct picks, fewer only if too few items are available.

    Near-duplicates of a labeled, pending or already picked item come after everything else.
    """
    if strategy not in _RULES:
        raise InvalidInput(f"Unknown strategy {strategy!r}. Use one of: {', '.join(STRATEGIES)}.")
    count = min(count, len(situation.candidates))
    if count <= 0:
        return []
    random = np.random.default_rng([seed, len(situation.covered)])
    ranked = _RULES[strategy](situation, count, random)
    vectors, repeats = situation.pool.vectors, _repeats_covered(situation)
    picks: dict[int, Pick] = {}
    postponed: dict[int, Pick] = {}
    picked = np.zeros((count, vectors.shape[1]), np.float32)
    for pick in chain(ranked, uniform.uniform(situation, count, random)):
        if pick.index in picks or pick.index in postponed:
            continue
        vector = vectors[pick.index]
        if repeats[pick.index] or (picked[: len(picks)] @ vector >= _DUPLICATE_SIMILARITY).any():
            postponed[pick.index] = pick
            continue
        picked[len(picks)] = vector
        picks[pick.index] = pick
        if len(picks) == count:
            break
    return [*picks.values(), *postponed.values()][:count]


def _repeats_covered(situation: Situation) -> np.ndarray:
    """Mark the items that nearly duplicate a labeled or pending one."""
    pool = situation.pool
    repeats = pool.neighbours.similarities.max(axis=1, initial=-1) >= _DUPLICATE_SIMILARITY
    closest = nearest(pool.vectors[repeats], pool.vectors[situation.covered], 1)
    repeats[repeats] = (closest.similarities >= _DUPLICATE_SIMILARITY).any(axis=1)
    return repeats
