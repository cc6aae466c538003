"""From which confidence each class is accepted, so that the target precision holds on new data.

The lowest threshold that looks precise enough on a few validation answers owes that to their luck.
Instead, they update a belief about how often an answer of each confidence and class is right: a
logistic curve, which starts from the head's own calibration. Items that the head was not fitted on
say how common each confidence is. Answers are accepted, best first, while the errors to be expected
stay within the target. What is expected is the same with few validation answers as with many, so
more of them make precision steadier and not lower.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

NEVER = 1.01
"""A threshold that no confidence reaches."""

_LEAST = 0.5
_CEILING = 0.998  # People's own answers disagree, so no confidence is believed beyond this.
_PIVOT = 2.0  # The log odds at which the curve's height and slope are about independent.
_DEVIATIONS = 0.3, 0.2, 0.7  # The doubt, at first, about height, slope and each class's height.
_FAR_OFF, _FAR_OFF_ODDS = 4, 0.1  # The same for a badly calibrated head, and the odds of one.
_LEAST_SLOPE = 0.2
_ERRORS_SPENT = 0.8  # The share of the errors allowed that is planned for.
_WORST_ACCEPTED = 5  # No answer is accepted that errs this many times more often than allowed.
_FEWEST_UNSEEN = 30
_DRAWS = 300
_NEWTON_STEPS = 20


@dataclass(frozen=True)
class _Claims:
    """The `rows` that a head puts in a class, their `classes` and log `odds` past the pivot."""

    rows: np.ndarray
    classes: np.ndarray
    odds: np.ndarray

    @classmethod
    def among(cls, answers: np.ndarray, least: float = 0) -> "_Claims":
        confidence = answers[:, :-1].max(axis=1).astype(np.float64)
        rows = np.flatnonzero(confidence >= np.maximum(answers[:, -1], least))
        odds = logit(_CEILING * confidence[rows]) - _PIVOT
        return cls(rows, answers[rows, :-1].argmax(axis=1), odds)


@dataclass(frozen=True)
class _Belief:
    """The likeliest height, slope and class heights, some `draws` of them, and the log evidence."""

    mean: np.ndarray
    draws: np.ndarray
    evidence: float


def unaudited_threshold(target: float) -> float:
    """Where a calibrated head keeps `target` if its confidences above it are evenly spread."""
    return max(_LEAST, round(2 * target - 1, 10))


def choose_thresholds(
    unseen: np.ndarray, validation: np.ndarray, labels: np.ndarray, target: float
) -> np.ndarray:
    """(classes,). `unseen` and `validation` are a head's `answers`; `labels` go with the second."""
    class_count, checked = unseen.shape[1] - 1, _Claims.among(validation)
    if len(unseen) < _FEWEST_UNSEEN:
        return np.full(class_count, max(_LEAST, target))
    right = checked.classes == labels[checked.rows]
    belief, far_off = (_believe(checked, right, class_count, scale) for scale in (1, _FAR_OFF))
    if far_off.evidence + np.log(_FAR_OFF_ODDS) > belief.evidence:
        belief = far_off
    heights, slope = belief.mean[0] + belief.mean[2:], max(belief.mean[1], _LEAST_SLOPE)

    usual, draws = _Claims.among(unseen, _LEAST), belief.draws
    merit = heights[usual.classes] + slope * usual.odds
    wrong = expit(-(draws[:, :1] + draws[:, 1:2] * usual.odds + draws[:, 2 + usual.classes]))
    least_merit = logit(max(_LEAST, 1 - _WORST_ACCEPTED * (1 - target)))
    order = np.argsort(-merit, kind="stable")[: np.sum(merit >= least_merit)]
    errors = wrong.mean(axis=0)[order].cumsum() / np.arange(1, len(order) + 1)
    passing = np.flatnonzero(errors <= _ERRORS_SPENT * (1 - target))
    if not len(passing):
        return np.full(class_count, NEVER)
    if passing[-1] < len(order) - 1:
        least_merit = merit[order[passing[-1]]]
    thresholds = expit((least_merit - heights) / slope + _PIVOT) / _CEILING - 1e-6
    return np.where(thresholds < 1, np.maximum(thresholds, _LEAST), NEVER)


def _believe(checked: _Claims, right: np.ndarray, class_count: int, scale: float) -> _Belief:
    """Bayesian logistic regression, by Laplace's approximation."""
    seen, columns = np.unique(checked.classes, return_inverse=True)
    design = np.c_[np.ones(len(right)), checked.odds, np.eye(len(seen))[columns]]
    deviations = scale * np.repeat(_DEVIATIONS, [1, 1, class_count])
    mean, fitted = np.r_[_PIVOT, 1, np.zeros(class_count)], np.r_[0, 1, 2 + seen]
    prior, stiffness = mean[fitted], deviations[fitted] ** -2.0
    for _ in range(_NEWTON_STEPS):
        odds, moved = design @ mean[fitted], mean[fitted] - prior
        curvature = design.T * (expit(odds) * expit(-odds)) @ design + np.diag(stiffness)
        step = np.linalg.solve(curvature, design.T @ (right - expit(odds)) - stiffness * moved)
        if np.abs(step).max() < 1e-3:
            break
        mean[fitted] += step / max(1, np.abs(step).max())
    root = np.linalg.cholesky(curvature)
    misfit = np.logaddexp(0, np.where(right, -odds, odds)).sum() + stiffness @ moved**2 / 2
    evidence = -misfit - np.log(np.diag(root) * deviations[fitted]).sum()
    noise = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(mean)))
    spread = noise * deviations
    spread[:, fitted] = np.linalg.solve(root.T, noise[:, fitted].T).T
    return _Belief(mean, mean + np.vstack([spread, -spread]), float(evidence))
