"""A head that leans on the class names, and on the adapter, as far as the labels support."""

from dataclasses import dataclass

import numpy as np

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.class_names import Names
from fewlabel_models.heads.linear import INVERSE_PENALTY, Examples, LinearHead, Prior, fit_head
from fewlabel_models.heads.support import class_support

_NAMES_KEPT = 0.65  # They were weighed on the same labels, which flatters them.
_VARIANCE, _PER_CLASS_POWER = 2.5, 0.6  # More classes need larger weights to stand apart.
_FEW_PER_CLASS = 16
_CLEAN = 4  # The odds of signal to noise from which weights get more freedom.
_FREEDOM = (0.45, 0.6), (0.4, 1)  # By cohesion. Noisy classes that are no clusters get less.
_BIAS_SHARE = 0.1  # The vectors are centred, so a few labels would only add noise to a bias.


@dataclass(frozen=True)
class Steered:
    head: LinearHead
    adapter_share: float
    names_used: bool


def steer(pool: Pool, labels: np.ndarray, names: Names, genuine: Examples) -> Steered:
    """`genuine` holds the labeled items, then the names, which stand in for missing classes."""
    mean = _NAMES_KEPT * names.expected_weights(pool, labels)
    vectors, labels = pool.vectors[labels >= 0], labels[labels >= 0]
    width, class_count = names.directions.shape[1:]
    needed = (np.arange(len(genuine.labels)) < len(labels)) | ~np.isin(genuine.labels, labels)
    examples = Examples.balanced(genuine.vectors[needed], genuine.labels[needed], class_count)

    found, base = class_support(vectors, labels, pool.base_width, names.directions), pool.base_width
    parts = 2 * np.array([1 - found.adapter_share, found.adapter_share]) if width > base else [1, 0]
    shares = np.repeat([*parts, _BIAS_SHARE], [base, width - base, 1]).clip(1e-6)
    clean = found.explained / (1 - found.explained) / _CLEAN
    plenty = len(labels) / (_FEW_PER_CLASS * class_count)
    variance = _VARIANCE * class_count**_PER_CLASS_POWER * max(1, plenty) ** 0.5 * max(1, clean)

    def fitted(freedom: float) -> LinearHead:
        prior = Prior(mean, freedom * min(variance, INVERSE_PENALTY) * shares)
        return fit_head(examples, class_count, prior=prior)

    head = fitted(1)
    freedom = float(np.interp(pool.cohesion(head.predict(pool.vectors)), *_FREEDOM))
    if freedom < 1 and clean < 1:
        head = fitted(freedom)
    return Steered(head, found.adapter_share, bool(mean.any() or needed.sum() > len(labels)))
