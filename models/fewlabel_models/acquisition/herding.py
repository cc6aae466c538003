"""Uncertainty herding (after Bae et al., 2025): cover the pool, above all where the head doubts.

An item is covered as far as it resembles a labeled one. Each pick is the item that adds the most
coverage, summed over the pool with more weight on doubtful items.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from fewlabel_models.acquisition.situation import Pick, Situation
from fewlabel_models.head import margins
from fewlabel_models.neighbours import nearest, unit

_SAMPLE = 2500
_KERNEL_WIDTH = 0.5
_DOUBT_SCALE = 0.7
_BETA = 0
_NOV = 0
_OUT = 0


def herding(situation: Situation, count: int, random: np.random.Generator) -> Iterator[Pick]:
    """Greedy facility location on a sample, evaluated lazily since gains only ever shrink."""
    doubt = _doubt(situation)
    rows, weights = _sample(doubt, random)
    sample = situation.candidates[rows]
    vectors = _adapted(situation, sample)
    kernel = _kernel(vectors @ vectors.T)
    coverage = np.zeros(len(sample), np.float32)
    if len(covered := situation.covered):
        closest = nearest(vectors, _adapted(situation, covered), 1)
        coverage = _kernel(closest.similarities[:, 0])

    def gain(row: int) -> float:
        return float(np.maximum(kernel[row] - coverage, 0) @ weights)

    queue = [(-gain(row), row) for row in range(len(sample))]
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


def _doubt(situation: Situation) -> np.ndarray:
    """A positive weight per candidate. It does not depend on the head's temperature."""
    logits = situation.logits()
    if logits is None:
        return np.ones(len(situation.candidates))
    leads = margins(logits).astype(np.float64)
    strength = min(1, np.sum(situation.labels >= 0) / max(situation.class_count, 10))
    doubt = np.exp(-strength * leads / (_DOUBT_SCALE * np.median(leads) + 1e-9)) + 1e-9
    top = logits.argmax(axis=1)
    if _BETA:
        doubt *= (np.bincount(top)[top] + 5.0) ** -_BETA
    if _NOV:
        base = situation.pool.vectors[:, : situation.pool.base_width]
        far = (
            1.001
            - 2 * nearest(base[situation.candidates], base[situation.covered], 1).similarities[:, 0]
        )
        doubt *= far**_NOV
    if _OUT:
        sims = situation.pool.neighbours.similarities[situation.candidates]
        doubt *= (1.001 - sims[:, -1]) ** _OUT
    return doubt


def _sample(weights: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Priority sampling (Duffield et al., 2007): rows, and weights that keep any sum unbiased."""
    if len(weights) <= _SAMPLE:
        return np.arange(len(weights)), weights.astype(np.float32)
    priorities = weights / (1 - random.random(len(weights)))
    order = np.argsort(-priorities)
    rows = np.sort(order[:_SAMPLE])
    return rows, np.maximum(weights[rows], priorities[order[_SAMPLE]]).astype(np.float32)


def _adapted(situation: Situation, positions: np.ndarray) -> np.ndarray:
    """The adapter's part of the vectors, where groups are tighter; all of them without one."""
    vectors, base_width = situation.pool.vectors[positions], situation.pool.base_width
    return unit(vectors[:, base_width:]) if vectors.shape[1] > base_width else vectors


def _kernel(similarities: np.ndarray) -> np.ndarray:
    return np.exp((similarities - 1) / _KERNEL_WIDTH)
