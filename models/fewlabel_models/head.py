"""The linear classifier on top of the encoder's vectors."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_ABSENT = -1e4


@dataclass(frozen=True)
class LinearHead:
    """Softmax regression: `weights` (D, classes) and `bias` (classes,), temperature folded in."""

    weights: np.ndarray
    bias: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.weights + self.bias

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        return softmax(self.logits(vectors), axis=1)


def margins(probabilities: np.ndarray) -> np.ndarray:
    """Lead of the top class over the runner-up: (items, classes) to (items,)."""
    runner_up, top = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return top - runner_up


def fit_supervised(
    vectors: np.ndarray, labels: np.ndarray, class_count: int, weights: np.ndarray | None = None
) -> LinearHead:
    """Logistic regression on labels alone. A class with no example gets probability zero."""
    scale = (np.ones(len(labels)) if weights is None else weights).astype(np.float32)[:, None]
    targets = np.eye(class_count, dtype=np.float32)[labels] * scale
    bias = np.where(targets.any(axis=0), 0, _ABSENT).astype(np.float32)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(-1, class_count).astype(np.float32)
        logs = log_softmax(vectors @ matrix + bias, axis=1)
        gradient = vectors.T @ (np.exp(logs) * scale - targets) + matrix / 30
        return float(flat @ flat / 60 - (targets * logs).sum()), gradient.ravel().astype(float)

    start = np.zeros(vectors.shape[1] * class_count)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 25}).x
    return LinearHead(found.reshape(-1, class_count).astype(np.float32), bias)
