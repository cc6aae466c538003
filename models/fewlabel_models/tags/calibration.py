"""Calibrating tags on items that their head has not seen, and choosing each tag's cut."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from fewlabel_models.tags.head import TagHead

_DOUBT = np.array([0.25, 0.5, 0.25])  # About the slope, the shift of all tags and that of each.
_OWN_CUT = 0.5  # How far a tag's cut follows its own F1, and not that of all tags together.
_LEAST_CUT = 0.1


def calibrated(head: TagHead, logits: np.ndarray, labels: np.ndarray, seen: np.ndarray) -> TagHead:
    """By Platt's scaling on held-out `logits`. The cuts suit the vectors `seen`."""
    slope, shifts = _platt(logits, labels)
    weights, bias = slope * head.weights, slope * head.bias + shifts
    head = TagHead(weights.astype("f4"), bias.astype("f4"), head.cuts)
    head = replace(head, cuts=best_cuts(expit(head.logits(seen))))
    each = expit(slope * logits + shifts)
    chosen, asked = each >= head.cuts, labels >= 0
    products = np.where(asked, np.where(chosen, each, 1 - each), 1).prod(axis=1)
    return replace(head, power=_power(products, ((chosen == labels) | ~asked).all(axis=1)))


def best_cuts(probabilities: np.ndarray) -> np.ndarray:
    """Calibrated probabilities give the best F1 when cut at half of it (Lipton et al. 2014)."""

    def half_f1(values: np.ndarray) -> np.ndarray:
        found = np.sort(values, axis=0)[::-1].cumsum(axis=0, dtype=np.float64)
        claimed = np.arange(1, len(values) + 1)[:, None]
        return (found / (claimed + found[-1])).max(axis=0)

    own, overall = half_f1(probabilities), half_f1(probabilities.reshape(-1, 1))
    return (_OWN_CUT * own + (1 - _OWN_CUT) * overall).clip(_LEAST_CUT).astype(np.float32)


def _platt(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    asked, logits = labels >= 0, logits.astype(np.float64)
    doubt = np.repeat(_DOUBT, [1, 1, labels.shape[1]])

    def objective(standard: np.ndarray) -> tuple[float, np.ndarray]:
        moved = standard * doubt
        scaled = np.exp(moved[0]) * logits
        odds = scaled + moved[1] + moved[2:]
        slopes = asked * (expit(odds) - labels)
        loss = np.sum(asked * (np.logaddexp(0, odds) - labels * odds)) + standard @ standard / 2
        gradient = np.r_[np.sum(slopes * scaled), slopes.sum(), slopes.sum(axis=0)]
        return float(loss), gradient * doubt + standard

    found = minimize(objective, 0 * doubt, jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
    moved = found.x * doubt
    return float(np.exp(moved[0])), moved[1] + moved[2:]


def _power(products: np.ndarray, right: np.ndarray) -> float:
    def loss(log: float) -> float:
        chances = (products ** np.exp(log)).clip(1e-6, 1 - 1e-6)
        return float(2 * log**2 - np.log(np.where(right, chances, 1 - chances)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-1.5, 1.5)).x))
