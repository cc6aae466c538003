"""Shares and differences with 95% intervals, from a sample whose items may have unequal weights.

A weighted sample counts as Kish's (1965) effective number of items, as in Korn and Graubard (1998).
"""

import numpy as np
from scipy.special import bdtr, betaincinv

from fewlabel_models.replies import Interval

_Z = 1.959964


def effective(weights: np.ndarray) -> np.ndarray:
    """The same weights, scaled to add up to the effective number of items."""
    return weights * weights.sum() / (weights @ weights) if len(weights) else weights


def audit_weights(chances: np.ndarray) -> np.ndarray:
    """From each item's chance of being asked, which is NaN for a sample that the user declared.

    Both kinds estimate the same shares, so each counts for its effective number of items.
    """
    weights, drawn = np.ones(len(chances)), ~np.isnan(chances)
    weights[drawn] = effective(1 / chances[drawn])
    return weights


def tally(hits: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The effective numbers of hits and of items."""
    scaled = effective(weights)
    return float(scaled[hits].sum()), float(scaled.sum())


def wilson(hits: float, count: float) -> Interval:
    """Wilson's (1927) score interval for a share."""
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * (hits * max(0, count - hits) / count + _Z**2 / 4) ** 0.5 / (count + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def clopper_pearson(hits: float, count: float, tail: float = 0.025) -> Interval:
    """Wider than Wilson's, and unlike it keeps its level for a share near 0 or 1."""
    misses = count - hits
    low = betaincinv(hits, misses + 1, tail) if hits > 0 else 0
    return float(low), float(betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1)


def paired_gain(new: np.ndarray, old: np.ndarray, weights: np.ndarray) -> tuple[float, Interval]:
    """The gain in accuracy on the same items, with Agresti and Min's (2005) interval."""
    (wins, size), (losses, _) = tally(new & ~old, weights), tally(old & ~new, weights)
    lead, count = wins - losses, size + 2
    half = _Z * (wins + losses + 1 - lead**2 / count) ** 0.5 / count
    return lead / size, (lead / count - half, lead / count + half)


def p_worse(new: np.ndarray, old: np.ndarray) -> float:
    """McNemar's exact one-sided test: the chance of so few wins if the two were equally good."""
    wins, losses = int((new & ~old).sum()), int((old & ~new).sum())
    return float(bdtr(wins, wins + losses, 0.5))
