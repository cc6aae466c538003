"""Labeling the unlabeled items with a head's own predictions, to fit a better head."""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.balance import imbalance
from fewlabel_models.heads.linear import Examples, LinearHead, margins

_STEPS = 6
_FROM_NEIGHBOURS = 0.85
_LABEL_PULL = 3.0  # A genuine label sways its neighbours this many times more than a prediction.
_EVENING = 0.6
_MIN_MARGIN = 0.02
_MAX_MEAN_WEIGHT = 0.5
_BACKGROUND_POWER = 0.5
_MOST, _MOST_PER_ANSWER = 4000, 60  # Examples to fit on: the greater of the two counts.


@dataclass(frozen=True)
class PseudoLabels:
    """Per pool item: an answer, or -1 where there is none, and how far to trust it."""

    labels: np.ndarray
    trust: np.ndarray

    def examples(self, pool: Pool, genuine: Examples, protection: float, none: int) -> Examples:
        """Weighted by trust, and together never heavier than the genuine examples.

        At `protection` 1 every class weighs the same. At 0 classes keep their sizes in the pool.
        The answer `none` weighs against all of them together by the root of its size.
        """
        used = self.labels >= 0
        labels, trust = self.labels[used], self.trust[used]
        weights = trust / np.bincount(labels, trust)[labels] ** protection
        if (labels == none).any():
            sides = (labels == none).astype(np.int64)
            weights /= np.bincount(sides, weights)[sides]
            weights *= np.bincount(sides, trust)[sides] ** _BACKGROUND_POWER
        weights *= min(genuine.weights.sum(), _MAX_MEAN_WEIGHT * len(labels)) / weights.sum()
        kept, totals = _thinned(labels), np.bincount(labels, weights)
        labels, weights = labels[kept], weights[kept]
        weights *= totals[labels] / np.bincount(labels, weights)[labels]
        return Examples(pool.vectors[np.flatnonzero(used)[kept]], labels, weights.astype("f4"))


def _thinned(labels: np.ndarray) -> np.ndarray:
    """The positions of a bounded number of `labels`. Only the commonest answers lose any."""
    sizes = np.bincount(labels)
    most = max(_MOST, _MOST_PER_ANSWER * int(np.count_nonzero(sizes)))
    if len(labels) <= most:
        return np.arange(len(labels))
    cap = bisect(range(len(labels)), most, key=lambda cap: sizes.clip(max=cap).sum()) - 1
    members = np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])
    return np.concatenate(
        [own[np.arange(cap) * len(own) // cap] if len(own) > cap else own for own in members]
    )


def protection_needed(labels: np.ndarray, class_count: int) -> float:
    """From 0 to 1: how far small classes need shielding from large ones. -1 is unlabeled.

    They do when the labels show imbalance, or many classes rest on one label or none. Otherwise
    sizes are left to the pool: five examples given for each class say nothing of how common it is.
    """
    given = labels[labels >= 0]
    frail = np.mean(np.bincount(given, minlength=class_count) < 2)
    return max(imbalance(given, class_count), float(frail))


def by_threshold(
    pool: Pool, labels: np.ndarray, head: LinearHead, threshold: float
) -> PseudoLabels:
    """Accept the top class wherever its probability reaches `threshold` (Lee, 2013)."""
    probabilities = head.probabilities(pool.vectors)
    accepted = (labels < 0) & (probabilities.max(axis=1) >= threshold)
    return PseudoLabels(np.where(accepted, probabilities.argmax(axis=1), -1), np.ones(len(labels)))


def by_graph(pool: Pool, labels: np.ndarray, head: LinearHead) -> PseudoLabels:
    """Smooth the head's probabilities over the neighbour graph, and trust each by its margin.

    As label spreading (Zhou et al., 2004), but starting from predictions, with labels held fixed.
    """
    labeled = labels >= 0
    start = _evened(head.probabilities(pool.vectors), labels[labeled], head.class_count)
    start[labeled] = 0
    start[labeled, labels[labeled]] = _LABEL_PULL
    spread = start
    for _ in range(_STEPS):
        spread = _FROM_NEIGHBOURS * (pool.averaging @ spread) + (1 - _FROM_NEIGHBOURS) * start
        spread[labeled] = start[labeled]
    trust = margins(spread) / spread.sum(axis=1)
    accepted = ~labeled & (trust >= _MIN_MARGIN)
    return PseudoLabels(np.where(accepted, spread.argmax(axis=1), -1), trust)


def _evened(probabilities: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Move part of the way toward classes of equal size, by Sinkhorn's iteration.

    Self-training lets a class with a lucky example swallow its neighbours; this pushes back. It
    weakens to nothing as either the labels or the predictions show that the sizes really differ.
    "None" may be of any size, and is left as it is.
    """
    top = probabilities.argmax(axis=1)
    uneven = max(
        imbalance(labels[labels < class_count], class_count), imbalance(top[top < class_count])
    )
    boost = np.ones(probabilities.shape[1], np.float32)
    present = np.flatnonzero(probabilities[:, :class_count].any(axis=0))
    for _ in range(10):
        sizes = boost * ((1 / (probabilities @ boost)) @ probabilities)
        boost[present] *= sizes[present].mean() / np.maximum(sizes[present], 0.1)
    evened = probabilities * boost ** (_EVENING * (1 - uneven))
    return evened / evened.sum(axis=1, keepdims=True)
