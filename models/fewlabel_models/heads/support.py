"""How well an encoder's geometry explains the labels, before any head is fitted.

The labels, one-hot and standardised, are taken for a Gaussian process over the vectors (Rasmussen
and Williams 2006, chapter 5). Their variance is shared between the class names, the base vector,
the adapter's part and noise. Every way of sharing it on a grid is weighed by its likelihood.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

from fewlabel_models.geometry.neighbours import unit

_MOST_LABELS = 400
_ADAPTER_SHARES = np.array([0, 0.15, 0.4, 0.7])  # Of what the vectors explain.
_EXPLAINED = np.array([0.15, 0.35, 0.55, 0.75, 0.9, 0.97])  # Of what the names leave.
_NAME_CORRELATIONS = (0, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
_NAME_MIXES = (0, 1 / 3, 2 / 3, 1)
_CONSTANT = 0.1


@dataclass(frozen=True)
class Support:
    """`evidence` is a log likelihood, to compare between encoders on the same labels.

    `explained` is the vectors' share of what the names leave. The rest is noise.
    """

    evidence: float
    adapter_share: float
    explained: float


def class_support(
    vectors: np.ndarray, labels: np.ndarray, base_width: int, directions: np.ndarray
) -> Support:
    """`labels` may hold "none". `directions` are those of `Names`."""
    answers = max(2, directions.shape[2], labels.max(initial=0) + 1)
    usual = (np.bincount(labels, minlength=answers) + 10) / (len(labels) + 10 * answers)
    vectors, labels = thinned(vectors), thinned(labels)
    targets = (np.eye(answers)[labels] - usual) / np.sqrt(usual @ (1 - usual) / answers)
    scores = np.pad(vectors @ directions, ((0, 0), (0, 0), (0, answers - directions.shape[2])))
    return support(vectors, targets, base_width, scores)


def thinned(rows: np.ndarray, most: int = _MOST_LABELS) -> np.ndarray:
    return rows[:: 1 + max(0, len(rows) - 1) // most]


def support(
    vectors: np.ndarray, targets: np.ndarray, base_width: int, scores: np.ndarray
) -> Support:
    """`targets` (n, answers) and the two name `scores` for each have a variance of about one."""
    vectors, answers = vectors.astype(np.float64), targets.shape[1]
    residuals, left = _ways_to_use(scores.any())

    base, adapted = (unit(each) for each in np.split(vectors, [base_width], axis=1))
    shares = _ADAPTER_SHARES if adapted.size else _ADAPTER_SHARES[:1]
    kernels, likelihoods = (base @ base.T, adapted @ adapted.T), []
    for share in shares:
        values, axes = np.linalg.eigh((1 - share) * kernels[0] + share * kernels[1] + _CONSTANT)
        turned = axes.T @ np.stack([targets, *scores])
        products = np.einsum("pnk,qnk->npq", turned, turned)
        squares = np.einsum("npq,wp,wq->nw", products, residuals, residuals) / (answers * left)
        variances = np.outer(_EXPLAINED, values.clip(0) - 1) + 1
        volume = np.log(variances).sum(axis=1)[:, None] + len(targets) * np.log(left)
        likelihoods.append(-((1 / variances) @ squares + volume) / 2)
    # One label is one observation, so its many one-hot columns must not count in full.
    tempered = np.sqrt(max(1, answers - 1)) * np.array(likelihoods)
    evidence = logsumexp(tempered) - np.log(tempered.size)
    belief = softmax(tempered).sum(axis=2)
    adapter_share, explained = belief.sum(axis=1) @ shares, belief.sum(axis=0) @ _EXPLAINED
    return Support(float(evidence), float(adapter_share), float(explained))


def _ways_to_use(names: np.bool_) -> tuple[np.ndarray, np.ndarray]:
    """For each: the factors of targets and both name scores in the residual, and its variance."""
    correlation, mix = np.array(list(product(_NAME_CORRELATIONS if names else [0], _NAME_MIXES))).T
    residuals = np.c_[np.ones(len(mix)), -correlation * (1 - mix), -correlation * mix]
    return residuals, 1 - correlation**2
