"""Choosing the items that a model version's drift reference is measured on."""

import numpy as np

from fewlabel_models.drift.reference import Reference
from fewlabel_models.drift.territory import MIN_HELD_OUT, Territory
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.geometry.prototypes import BLEND
from fewlabel_models.heads.calibration import fold_heads
from fewlabel_models.heads.evidence import labeled_among
from fewlabel_models.heads.learner import Learned
from fewlabel_models.heads.linear import HeadKind, LinearHead

_VOUCHED_NEIGHBOURS = 5
_SAMPLE = 2000
_FEWEST_TO_FOLD = 10
_ENOUGH_FOLDED = 500


def fit_reference(
    pool: Pool,
    labels: np.ndarray,
    learned: Learned,
    reserved: np.ndarray,
    *,
    captured: np.ndarray,
    kind: HeadKind = "logistic",
    transductive: bool = False,
) -> Reference | None:
    """`labels` and `captured` (n,) describe the pool; `reserved` holds the reserved items' vectors.

    Captured traffic becomes familiar only once it, or a captured item next to it, has a label.
    Otherwise capturing a new class would silence the alarm before the model had learned it.
    """
    if (~captured).sum() < BLEND:
        return None
    labeled, own = labeled_among(labels), pool.vectors[~captured]
    vouched = labeled & captured
    vouched[pool.neighbours.indices[vouched, :_VOUCHED_NEIGHBOURS]] = True
    territory = Territory.fit(
        own,
        labeled=labeled[~captured],
        newcomers=pool.vectors[vouched & captured],
        held_out=reserved[:0] if transductive else unit(reserved),  # A student's are scaled.
        base_width=pool.base_width,
        remembered=lambda key, make: pool.remembered("territory", (key, captured.tobytes()), make),
    )
    typical, unseen = reserved, learned.head.shares(reserved)
    if len(reserved) < MIN_HELD_OUT:
        typical = own[:: 1 + len(own) // _SAMPLE]
        fair = (labeled & ~captured).sum() > max(len(own) / 2, _FEWEST_TO_FOLD)
        if fair and isinstance(head := learned.head, LinearHead):
            unseen = _out_of_fold(pool.vectors[labeled], labels[labeled], learned, kind)
            unseen = unseen[:, : len(head.known)]
    found = learned.head.classify(typical, learned.thresholds, territory.locate(unit(typical)))
    return Reference.of(territory, unseen, found)


def _out_of_fold(
    vectors: np.ndarray, labels: np.ndarray, learned: Learned, kind: HeadKind
) -> np.ndarray:
    """Probabilities of labeled items, each from a head that did not see it."""
    found: list[np.ndarray] = []
    for held, head in fold_heads(vectors, labels, learned.head.class_count, kind, seed=0):
        found.append(head.cooled(learned.summary.temperature).answers(vectors[held]))
        if sum(map(len, found)) >= _ENOUGH_FOLDED:
            break
    return np.vstack(found)
