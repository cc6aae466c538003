"""Whether a window of scores could have come from the reference's distribution.

Each test treats the reference as the small sample that it is. Their levels add up to 1% at most.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaln, chdtri, ndtri

from fewlabel_models.drift.reference import Reference, even_ranks, strangeness
from fewlabel_models.drift.territory import Territory

_NOVELTY_LEVEL = 0.007
_OTHER_LEVEL = 0.001
_SHUFFLES = 999
_DAMPING = 6  # Keeps one or two strange inputs in a cell from counting for much.
_CLASS_MIX_TOLERANCE = 0.3  # Cohen's "medium" effect. Real class shares wander by less all day.

MAX_EVIDENCE = 2000
"""A longer window is judged as strictly as one this long, so that trifles stay below the limits."""


@dataclass(frozen=True)
class DriftTest:
    name: str
    value: float
    limit: float

    @property
    def fired(self) -> bool:
        return self.value > self.limit


def drift_tests(
    scores: np.ndarray, reference: Reference, spots: Mapping[int, np.ndarray]
) -> list[DriftTest]:
    """`spots` holds `Territory.spots` by key, for each territory that located any of `scores`."""
    keys, counts = np.unique(scores["territory"], return_counts=True)
    usual = int(keys[counts.argmax()])  # Cells of two territories cannot be compared.
    return [
        novelty(scores[scores["territory"] == usual], spots[usual]),
        unfamiliar_share(scores["unfamiliar"], reference.territory),
        confidence_drop(scores["confidence_rank"], len(reference.confidences)),
        class_mix(scores["class_rank"], reference),
    ]


def novelty(scores: np.ndarray, reference: np.ndarray) -> DriftTest:
    """Whether distant inputs gather in the same cells, as those of a new class do.

    The statistic sums, over cells, the squared excess of `strangeness` over the reference's. Its
    limit comes from shuffling which spots are the window's. Both are in the shuffles' standard
    deviations above their mean. An input sent many times counts once.
    """
    scores = scores[:: -(-len(scores) // MAX_EVIDENCE)]
    scores, reference = scores[_distinct(scores["spot"])], reference[_distinct(reference)]
    spots, count = np.concatenate([scores["spot"], reference]), len(scores)
    weights = strangeness(even_ranks(spots["distance"])).astype(np.float32)
    weights[:count] *= ~scores["taught"]
    cells = np.unique(spots["cell"], return_inverse=True)[1]
    by_cell = sparse.csr_array((weights, (cells, np.arange(len(spots)))))

    # Column 0 is the true split. A coin for each spot is far quicker than dealing exactly `count`.
    coins = np.random.default_rng(0).random((len(spots), _SHUFFLES + 1), np.float32)
    splits = np.less(coins, count / len(spots), out=coins)
    splits[:, 0] = np.arange(len(spots)) < count
    splits -= (shares := splits.mean(axis=0))
    excess = (by_cell @ splits).clip(0)
    totals = 1 / (by_cell @ weights + _DAMPING) @ excess**2 / (shares * (1 - shares) + 1e-6)
    shuffled = np.sort(totals[1:])
    limit = shuffled[-round(_NOVELTY_LEVEL * (_SHUFFLES + 1))]
    centre, scale = shuffled.mean(), max(shuffled.std(), 1e-9)
    return DriftTest("novelty", *(float((each - centre) / scale) for each in (totals[0], limit)))


def unfamiliar_share(flags: np.ndarray, territory: Territory) -> DriftTest:
    """The share flagged. Unshifted, the count beyond an order statistic is beta-binomial."""
    count, within = min(len(flags), MAX_EVIDENCE), max(1, territory.familiar_count)
    beyond, k = max(1, len(territory.distances) + 1 - within), np.arange(count + 1)
    ways = -betaln(k + 1, count - k + 1) - np.log(count + 1)
    chances = np.exp(ways + betaln(k + beyond, count - k + within) - betaln(beyond, within))
    most = int(np.searchsorted(chances.cumsum(), 1 - _OTHER_LEVEL))
    return DriftTest("unfamiliar", float(flags.mean()), most / count)


def confidence_drop(ranks: np.ndarray, reference_size: int) -> DriftTest:
    """Cliff's delta: how much more often a prediction is less confident than one of the
    reference's than more, from -1 to 1. The limit is that of a one-sided Mann-Whitney test."""
    limit = ndtri(1 - _OTHER_LEVEL) * np.sqrt(_noise(len(ranks), reference_size) / 3)
    return DriftTest("confidence", 1 - 2 * float(ranks.mean()), float(limit))


def class_mix(ranks: np.ndarray, reference: Reference) -> DriftTest:
    """Cohen's w between the two mixes of predicted classes. The limit is a two-sample chi-square
    test's, widened by a tolerance."""
    edges, size = reference.class_edges, int(reference.class_counts.sum())
    expected, observed = np.diff(edges), np.histogram(ranks, edges)[0] / len(ranks)
    count = min(len(ranks), MAX_EVIDENCE)
    pooled = (count * observed + (size + 1) * expected) / (count + size + 1)
    effect = np.sqrt(((observed - expected) ** 2 / pooled).sum())
    chance = chdtri(len(expected) - 1, _OTHER_LEVEL) * _noise(count, size)
    return DriftTest("class_mix", float(effect), float(np.sqrt(chance + _CLASS_MIX_TOLERANCE**2)))


def _noise(window_size: int, reference_size: int) -> float:
    return 1 / min(window_size, MAX_EVIDENCE) + 1 / max(reference_size, 1)


def _distinct(spots: np.ndarray) -> np.ndarray:
    """Positions of the first of each. Rounding allows for the last bits of a batched product."""
    return np.unique(spots["cell"] * 10.0 + spots["distance"].round(5), return_index=True)[1]
