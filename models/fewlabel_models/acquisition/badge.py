"""BADGE (Ash et al., 2020): k-means++ seeding among the gradients that labels would cause."""

from collections.abc import Iterator

import numpy as np

from fewlabel_models.acquisition.herding import herding
from fewlabel_models.acquisition.situation import Pick, Situation
from fewlabel_models.heads.linear import softmax


def badge(situation: Situation, count: int, random: np.random.Generator) -> Iterator[Pick]:
    """Start from the largest gradient. Herds until there is a head.

    A gradient is the outer product of an item's residual and its unit vector. It is never built:
    the inner product of two of them is the product of their factors' inner products.
    """
    logits = situation.logits()
    if logits is None:
        yield from herding(situation, count, random)
        return
    candidates = situation.candidates
    vectors = situation.pool.vectors[candidates]
    residuals = softmax(logits).astype(np.float64)
    residuals[np.arange(len(logits)), logits.argmax(axis=1)] -= 1
    sizes = (residuals**2).sum(axis=1)
    distances = np.full(len(candidates), np.inf)
    row = int(sizes.argmax())
    for _ in range(count):
        yield Pick(int(candidates[row]), "Its label would move the model far, in a new direction")
        products = (residuals @ residuals[row]) * (vectors @ vectors[row])
        distances = np.minimum(distances, np.maximum(sizes + sizes[row] - 2 * products, 0))
        distances[row] = 0
        if not distances.any():
            return
        row = random.choice(len(candidates), p=distances / distances.sum())
