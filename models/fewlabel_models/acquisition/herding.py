"""Uncertainty herding (after Bae et al., 2025): cover the pool, above all where the head doubts.

An item is covered as far as it resembles a labeled one. Each pick is the item that adds the most
coverage, summed over the pool with more weight on doubtful items. Where the classes cut across the
pool's clusters, doubt mostly marks items that are ambiguous to anyone, so it counts less.

Coverage alone spends its labels on the large classes. So as the labels reveal imbalance, weight
moves to small predicted classes, to small groups and to items unlike any labeled one. As far as the
pool is "none of these", it moves to the items that may belong to a class: to find more of them, and
to catch the near misses that the head would accept.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from fewlabel_models.acquisition.situation import Pick, Situation
from fewlabel_models.geometry.neighbours import nearest, unit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.balance import imbalance
from fewlabel_models.heads.linear import LinearHead, margins, softmax

SAMPLE = 2500
_BLOCK = 32  # Rows of the kernel matrix that stay in the cache together.
_KERNEL_WIDTH = 0.3
_DOUBT_SCALE = 0.5
_COHESIONS = 0.45, 0.62  # Where doubt starts to count, and where it counts in full.
_RARITY_POWER = 0.5
_NOVELTY_POWER = 1.5
_HUNT = 0.5  # What a sure member of a class weighs, beside the head's chance of being wrong.
_EXPLORE = 0.2  # The share of the hunt's weight that is spread evenly, once every class is found.


def herding(situation: Situation, count: int, random: np.random.Generator) -> Iterator[Pick]:
    """Greedy facility location on a sample, evaluated lazily since gains only ever shrink."""
    labels, class_count = situation.labels, situation.class_count
    if labels.ndim == 2:
        uneven, doubt = 1.0, _doubt_of_tags(situation)
    else:
        uneven = imbalance(labels[(labels >= 0) & (labels < class_count)], class_count)
        doubt = _doubt(situation, uneven)
    rows, weights = _sample(doubt, random)
    sample = situation.candidates[rows]
    vectors = _space(situation.pool, sample, uneven)
    coverage = np.zeros(len(sample), np.float32)
    if len(covered := situation.covered):
        seen = _space(situation.pool, covered, uneven)
        closest = nearest(vectors, seen, 1).similarities[:, 0]
        coverage = _kernel(closest)
        weights *= np.maximum(1 - closest, 0) ** (_NOVELTY_POWER * uneven)

    def gain(row: int) -> float:
        return float(np.maximum(kernel[row] - coverage, 0) @ weights)

    kernel, queue = vectors @ vectors.T, []
    for start in range(0, len(sample), _BLOCK):
        block = kernel[start : start + _BLOCK] = _kernel(kernel[start : start + _BLOCK])
        if uneven:  # The cube is a narrower kernel, which counts an item's close kin.
            weights[start : start + _BLOCK] /= (block * block * block).sum(axis=1) ** uneven
    for start in range(0, len(sample), _BLOCK):
        gains = np.maximum(kernel[start : start + _BLOCK] - coverage, 0) @ weights
        queue += list(zip((-gains).tolist(), range(start, start + len(gains)), strict=True))
    heapq.heapify(queue)
    typical_doubt = np.median(doubt)
    while queue and count:
        row = heapq.heappop(queue)[1]
        fresh = (-gain(row), row)
        if queue and fresh > queue[0]:
            heapq.heappush(queue, fresh)
            continue
        unsure = doubt[rows[row]] > typical_doubt
        group = "the model is unsure about" if unsure else "that no label covers yet"
        yield Pick(int(sample[row]), f"Typical of a group of items {group}")
        coverage = np.maximum(coverage, kernel[row])
        count -= 1


def _doubt(situation: Situation, uneven: float) -> np.ndarray:
    """A positive weight per candidate. It does not depend on the head's temperature."""
    if situation.pool_logits is None:
        return np.ones(len(situation.candidates))
    logits = situation.pool_logits[situation.candidates]
    cohesion = situation.pool.cohesion(situation.pool_logits.argmax(axis=1))
    leads = margins(logits).astype(np.float64)
    strength = min(1, np.sum(situation.labels >= 0) / max(situation.class_count, 10))
    strength *= np.interp(cohesion, _COHESIONS, [0, 1])
    doubt = np.exp(-strength * leads / (_DOUBT_SCALE * np.median(leads) + 1e-9)) + 1e-9
    top = logits.argmax(axis=1)
    doubt *= (np.bincount(top)[top] + 5.0) ** (-_RARITY_POWER * uneven)
    if not isinstance(situation.head, LinearHead) or not situation.head.parts:
        return doubt
    probabilities = softmax(logits).astype(np.float64)
    none, found = probabilities[:, -1], (logits.shape[1] - 1) / situation.class_count
    hunt = 1 - probabilities.max(axis=1) + _HUNT * (1 - none) + 1e-9
    hunt = hunt / hunt.mean() + _EXPLORE / found**2
    share = min(1, 2 * none.mean())
    return (1 - share) * doubt / doubt.mean() + share * hunt / hunt.mean()


def _doubt_of_tags(situation: Situation) -> np.ndarray:
    """The doubt about each tag, added up. A tag counts more the fewer items have it so far."""
    if situation.head is None:
        return np.ones(len(situation.candidates))
    each = situation.head.answers(situation.pool.vectors)[situation.candidates, :-1]
    rarity = ((situation.labels > 0).sum(axis=0) + 1.0) ** -_RARITY_POWER
    return (each * (1 - each)) @ rarity + 1e-9


def _sample(weights: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Priority sampling (Duffield et al., 2007): rows, and weights that keep any sum unbiased."""
    if len(weights) <= SAMPLE:
        return np.arange(len(weights)), weights.astype(np.float32)
    priorities = weights / (1 - random.random(len(weights)))
    order = np.argsort(-priorities)
    rows = np.sort(order[:SAMPLE])
    return rows, np.maximum(weights[rows], priorities[order[SAMPLE]]).astype(np.float32)


def _space(pool: Pool, positions: np.ndarray, uneven: float) -> np.ndarray:
    """The adapter's part of the vectors, where groups are tighter, and the base part if `uneven`.

    The adapter spreads large classes over the whole sphere, which can hide small ones among them.
    """
    base, adapted = np.split(pool.vectors[positions], [pool.base_width], axis=1)
    if not adapted.size:
        return base
    return unit(np.hstack([uneven * base, adapted]) if uneven else adapted)


def _kernel(similarities: np.ndarray) -> np.ndarray:
    return np.exp((similarities - 1) / _KERNEL_WIDTH)
