"""What the training labels, held out in turn, say about learning from this pool."""

from dataclasses import dataclass

import numpy as np

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.calibration import fit_temperature, fold_heads
from fewlabel_models.heads.linear import UNKNOWN_BIAS, HeadKind
from fewlabel_models.statistics.intervals import p_worse

_MIN_HELD_OUT = 20
_MIN_TESTABLE = 0.75  # While many classes have one label, more are still to be found.
_ENOUGH_HELD_OUT = 300
_LEVEL = 0.1


@dataclass(frozen=True)
class CrossCheck:
    """The labels-only head's temperature, and whether neighbours mislead more than they help."""

    held_out: int
    temperature: float
    graph_disagrees: bool


def cross_check(
    pool: Pool, labels: np.ndarray, class_count: int, kind: HeadKind, *, seed: int
) -> CrossCheck | None:
    """None while too few labels share a class with another. `labels` is -1 where unlabeled."""
    labeled = np.flatnonzero(labels >= 0)
    vectors, labels = pool.vectors[labeled], labels[labeled]
    sizes = np.bincount(labels)
    testable = sizes[labels] > 1
    if (
        testable.sum() < max(_MIN_HELD_OUT, _MIN_TESTABLE * len(labels))
        or np.count_nonzero(sizes) < 2
    ):
        return None
    positions, own, smoothed = [], [], []
    for fold, head in fold_heads(vectors, labels, class_count, kind, seed=seed):
        held = fold[testable[fold]]
        averaging = pool.averaging[labeled[held]]
        around = np.unique(averaging.indices)
        positions.append(held)
        no_none = ((0, 0), (0, int(not head.parts)))  # This fold may hold the only such answer.
        own.append(np.pad(head.logits(vectors[held]), no_none, constant_values=UNKNOWN_BIAS))
        smoothed.append(averaging[:, around] @ head.answers(pool.vectors[around]))
        if sum(map(len, positions)) >= _ENOUGH_HELD_OUT:
            break
    truth, logits = labels[np.concatenate(positions)], np.vstack(own)
    right_alone, right_smoothed = logits.argmax(1) == truth, np.vstack(smoothed).argmax(1) == truth
    disagrees = p_worse(right_smoothed, right_alone) < _LEVEL
    return CrossCheck(len(truth), fit_temperature(logits, truth), disagrees)
