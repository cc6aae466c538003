"""How far to believe each machine that labeled some items.

A source is described by what an item truly is when it says each answer, as in Dawid and Skene
(1979). That is learned from people's answers: directly where a person answered the same item, and
elsewhere through a head that they taught. Its labels then become probabilities, not facts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel_models.encoder_choice import QuickHeads
from fewlabel_models.heads.support import thinned

_USUAL = np.array([0.7, 0.15, 0.15])  # Of a new source's labels: right, near misses and guesses.
_USUAL_WORTH = 4  # In labels.
_LEAST_SKILL = 0.15
_RARE = 0.01
_POOLING = 3  # In labels: how strongly each answer is held to the source's overall habits.
_MIXING_STEPS, _STEPS = 100, 6
_FEWEST_TO_TEST, _MOST_TO_TEST, _PATTERN_Z = 60, 800, 3


@dataclass(frozen=True)
class Reliability:
    """`skill` is the share of labels that are better than a guess: 0 for a source that is ignored.

    `truths` (said, answers) is the probability of each true answer, given what the source said.
    """

    skill: float
    truths: np.ndarray
    ratios: np.ndarray  # `truths`, over each answer's share of the pool.


def reliability(
    said: np.ndarray, beliefs: np.ndarray, pool: np.ndarray, sound: bool
) -> Reliability:
    """`beliefs` (n, answers) owe nothing to `said` (n,). `pool` has them for a sample of the pool.

    A label is right, or a near miss among answers that the pool confuses, or a guess.
    """
    shares, same = pool.mean(axis=0), np.eye(pool.shape[1])
    guess = np.tile(shares, (len(shares), 1))
    near = normalised((pool.T @ pool + 1e-9) * (1 - same))
    if np.sort(shares)[:-2].sum() < _RARE:  # With two answers, every miss is a near one.
        near = guess
    ways = np.stack([same, near, guess])
    lifts = np.stack([(beliefs * (way / shares)[said]).sum(axis=1) for way in ways], axis=1)
    usual = _USUAL_WORTH * (_USUAL if sound else np.array([0, 0, len(said)]))
    mix = _USUAL
    for _ in range(_MIXING_STEPS):
        mix = normalised(usual + normalised(lifts * mix).sum(axis=0))
    if mix[0] < _LEAST_SKILL:
        return Reliability(0, guess, np.ones_like(guess))
    truths = prior = np.tensordot(mix, ways, 1)
    for _ in range(_STEPS):
        counts = _POOLING * prior
        np.add.at(counts, said, normalised(beliefs * (truths / shares)[said]))
        truths = normalised(counts)
    return Reliability(float(mix[0]), truths, truths / shares)


def follows_the_items(vectors: np.ndarray, said: np.ndarray) -> bool:
    """False if alike items get alike labels no more often than by chance, as with a guesser.

    This needs no answer from a person. Too few labels, or all of one answer, get the benefit.
    """
    vectors, said = thinned(vectors, _MOST_TO_TEST), thinned(said, _MOST_TO_TEST)
    given = said > 0 if said.ndim == 2 else said[:, None] == np.unique(said)
    if len(said) < _FEWEST_TO_TEST or not (targets := given - given.mean(axis=0)).any():
        return True
    heads, dealt = QuickHeads(vectors, vectors), np.arange(len(said)) % 4
    gains = np.zeros(len(said))
    for held in (dealt == fold for fold in range(4)):
        scores = heads.scores(np.flatnonzero(~held), targets[~held])
        gains[held] = (scores[held] * targets[held]).sum(axis=1)
    return bool(gains.mean() > _PATTERN_Z * gains.std() / len(gains) ** 0.5)


def weigh(
    sources: np.ndarray, sound: Sequence[bool], beliefs: np.ndarray, pool: np.ndarray
) -> tuple[list[Reliability], np.ndarray]:
    """Each source's reliability, and the likelihood (n, answers) of all that they said.

    A source has an answer or -1 for each row of `beliefs`, and is `sound` if it follows the items.
    """
    found, likelihood = [], np.ones_like(beliefs)
    for said, is_sound in zip(sources, sound, strict=True):
        own = said >= 0
        found.append(reliability(said[own], beliefs[own], pool, is_sound))
        likelihood[own] *= found[-1].ratios[said[own]]
    return found, likelihood


def normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=-1, keepdims=True)
