"""Making confidence mean what it says, by temperature scaling (Guo et al., 2017)."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import minimize_scalar

from fewlabel_models.heads.linear import HeadKind, LinearHead, fit_supervised, softmax
from fewlabel_models.runtime.classified import Classified

_FOLDS = 5
_TEMPERATURE_RANGE = (0.1, 10.0)


def fold_heads(
    vectors: np.ndarray, labels: np.ndarray, class_count: int, kind: HeadKind, *, seed: int
) -> Iterator[tuple[np.ndarray, LinearHead]]:
    """Per stratified fold: the positions held out, and the labels-only head fitted without them."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    dealt = shuffled[np.argsort(labels[shuffled], kind="stable")]
    for fold in range(min(_FOLDS, len(labels))):
        held = dealt[fold::_FOLDS]
        rest = np.setdiff1d(dealt, held)
        yield held, fit_supervised(vectors[rest], labels[rest], class_count, kind)


def out_of_fold(vectors: np.ndarray, labels: np.ndarray, class_count: int) -> Classified:
    """The answer for each labeled item, from a head that did not see it.

    The only example of a class gets probability zero for that class, right or wrong.
    """
    probabilities = np.zeros((len(labels), class_count + 1), np.float32)
    for held, head in fold_heads(vectors, labels, class_count, "logistic", seed=0):
        probabilities[held] = head.answers(vectors[held])
    return Classified.of(probabilities, np.ones(class_count))


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature at which top probability best predicts being right, by log loss.

    Unlike the loss over all classes, this stays finite for a class that the head has never seen.
    Platt's softened targets keep a small, flawless sample from claiming certainty.
    """
    right = logits.argmax(axis=1) == labels
    targets = (right * len(labels) + 1) / (len(labels) + 2)

    def loss(confidence: np.ndarray) -> float:
        confidence = confidence.clip(1e-6, 1 - 1e-6)
        return -np.mean(targets * np.log(confidence) + (1 - targets) * np.log1p(-confidence))

    return _best_temperature(logits, loss)


def match_temperature(logits: np.ndarray, accuracy: float) -> float:
    """The temperature at which the mean top probability equals `accuracy`."""
    return _best_temperature(logits, lambda confidence: abs(confidence.mean() - accuracy))


def _best_temperature(logits: np.ndarray, loss: Callable[[np.ndarray], float]) -> float:
    found = minimize_scalar(
        lambda log: loss(softmax(logits / np.float32(np.exp(log))).max(axis=1).astype(float)),
        bounds=np.log(_TEMPERATURE_RANGE),
        options={"xatol": 1e-3},
    )
    return float(np.exp(found.x))
