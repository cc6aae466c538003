"""A logistic regression for each tag, fitted together so that they share what names are worth."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from fewlabel_models.geometry.neighbours import top_k, unit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.class_names import meaningful
from fewlabel_models.heads.evidence import Evidence

HITS = 0.015  # The share of the pool that is taken to show what a name means.
_TAGS_PER_ITEM, _USUAL_STRENGTH = 1.5, 0.7  # What is expected before any label.
# Deviations of the bias and of both names' strengths: for all tags together, then for each.
_SHARED = np.array([2.0, 0.5, 0.5], np.float32)
_OWN = np.array([1.5, 0.4, 0.4], np.float32)
_ITERATIONS = 40


@dataclass(frozen=True)
class TagNames:
    """`directions` (2, D, tags) and `offsets` (2, tags) give standard scores over the pool.

    The first is the wording's own, and the second that of the items which fit it best. Both are
    zero for a tag whose name says nothing.
    """

    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, pool: Pool, evidence: Evidence, *, wanted: bool = True) -> "TagNames":
        items, count = pool.sample, evidence.class_count
        wording = np.zeros((count, items.shape[1]), np.float32)
        usable = np.full(len(evidence.name_classes), wanted and len(items) > 1, bool)
        if len(evidence.names):
            usable[:count] &= meaningful(evidence.names)
        np.add.at(wording, evidence.name_classes[usable], evidence.name_vectors[usable])
        named = wording.any(axis=1)
        if not named.any():
            return cls.blank(*wording.T.shape)
        wording[:, pool.base_width :] = 0  # The adapter has never seen such a text.
        wording = unit(wording)
        wording[named] -= wording[named].sum(axis=0) / (named.sum() + 1)  # What all names share.
        hits = top_k(wording @ items.T, max(1, int(HITS * len(items)))).indices
        directions = np.stack([wording.T, items[hits].mean(axis=1).T * named])
        scores = items @ directions
        deviations = scores.std(axis=1) + 1e-9
        return cls(directions / deviations[:, None], -scores.mean(axis=1) / deviations)

    @classmethod
    def blank(cls, width: int, count: int) -> "TagNames":
        return cls(np.zeros((2, width, count), np.float32), np.zeros((2, count), np.float32))

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """(2, n, tags)."""
        return vectors @ self.directions + self.offsets[:, None]


def fit_tags(
    vectors: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    names: TagNames,
    variances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (D, tags) and biases, by L-BFGS. `variances` (D,) are those of the weights' prior.

    `targets` (n, tags) lie from 0 to 1, and each counts by its entry in `weights`.
    """
    width, count = vectors.shape[1], targets.shape[1]
    features = np.concatenate([np.ones((1, *targets.shape), np.float32), names.scores(vectors)])
    odds = logit(min(0.3, _TAGS_PER_ITEM / count)) - 1  # Less what the names add on average.
    usual = np.array([odds, _USUAL_STRENGTH, _USUAL_STRENGTH], np.float32)
    # Each unknown moves on the scale of what the data says of it, which L-BFGS needs to be quick.
    seen = float(weights.sum()) / count
    deviations = np.r_[np.repeat(np.r_[np.sqrt(variances), _OWN], count), _SHARED]
    curvatures = (
        0.03 * seen * np.r_[np.full(width * count, 4 / width), np.ones(3 * count), [count] * 3]
    )
    steps = (deviations / np.sqrt(1 + curvatures * deviations**2)).astype(np.float32)
    stiffness = (steps / deviations) ** 2

    def unpacked(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = steps * flat.astype(np.float32)
        matrix = moved[:-3].reshape(width + 3, count)
        return matrix[:width], matrix[width:] + (usual + moved[-3:])[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix, factors = unpacked(flat)
        logits = (vectors @ matrix + np.einsum("fnt,ft->nt", features, factors)).clip(-30, 30)
        probabilities = expit(logits)
        losses = np.log1p(np.exp(logits)) - targets * logits
        slopes = weights * (probabilities - targets)
        by_factor = np.einsum("fnt,nt->ft", features, slopes)
        gradient = np.r_[(vectors.T @ slopes).ravel(), by_factor.ravel(), by_factor.sum(axis=1)]
        loss = np.sum(weights * losses, dtype=np.float64) + stiffness @ flat**2 / 2
        return float(loss), steps * gradient + stiffness * flat

    options = {"maxiter": _ITERATIONS, "maxcor": 5, "ftol": 1e-4}
    found = minimize(objective, np.zeros(len(steps)), jac=True, method="L-BFGS-B", options=options)
    matrix, factors = unpacked(found.x)
    matrix = matrix + np.einsum("fdt,ft->dt", names.directions, factors[1:])
    return matrix, factors[0] + (names.offsets * factors[1:]).sum(axis=0)
