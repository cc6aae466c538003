"""The linear classifier on top of the encoder's vectors.

Answers are numbered: the classes from zero, then "none of these". That one is a background and not
a cluster, so the head gives it many columns, each for a part of it, and adds them up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np
from scipy.optimize import minimize

from fewlabel_models.drift.territory import Located
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_models.geometry.prototypes import prototypes_of
from fewlabel_models.runtime.classified import Classified

HeadKind = Literal["logistic", "svm"]

INVERSE_PENALTY = 100.0
SVM_MARGIN = 4.0  # In logits, so that both kinds of head start with similar confidence.
MAX_PARTS = 64
UNKNOWN_BIAS = -1e4  # The bias of a class with no evidence.
_FIRST_STEP = 8.0  # L-BFGS tries a step of length one first, far too short for these weights.


@dataclass(frozen=True)
class LinearHead:
    """Softmax over `vectors @ weights + bias`: weights (D, columns), temperature folded in.

    The last `parts` columns make up "none", by a log-sum-exp of the given `softness`. With no
    parts, the head has no such answer.
    """

    weights: np.ndarray
    bias: np.ndarray
    parts: int = 0
    softness: float = 1.0

    @property
    def class_count(self) -> int:
        return len(self.bias) - self.parts

    @property
    def known(self) -> np.ndarray:
        """Marks the answers that the head had evidence for. The others get probability zero."""
        return (self.bias > UNKNOWN_BIAS / 2)[: self.class_count + 1]

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """(..., answers)."""
        logits = vectors @ self.weights + self.bias
        if not self.parts:
            return logits
        classes, parts = logits[..., : -self.parts], logits[..., -self.parts :]
        top = parts.max(axis=-1, keepdims=True)
        terms = np.exp(np.maximum((parts - top) / self.softness, -40))
        none = top + self.softness * np.log(terms.sum(axis=-1, keepdims=True))
        return np.concatenate([classes, none], axis=-1)

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        return softmax(self.logits(vectors))

    def answers(self, vectors: np.ndarray) -> np.ndarray:
        """`probabilities`, always with a last column for "none"."""
        probabilities = self.probabilities(vectors)
        if self.parts:
            return probabilities
        return np.concatenate([probabilities, np.zeros_like(probabilities[..., :1])], axis=-1)

    def classify(
        self,
        vectors: np.ndarray,
        thresholds: np.ndarray,
        located: Located | None = None,
        merged: list[int] | None = None,
    ) -> Classified:
        """`merged` gives the class that each has become. `vectors` may be (n, 1, D)."""
        answers = self.answers(vectors).reshape(len(vectors), self.class_count + 1)
        if merged:
            summed = np.zeros((len(vectors), max(merged) + 2), answers.dtype)
            np.add.at(summed.T, [*merged, -1], answers.T)
            answers = summed.clip(max=1)
        return Classified.of(answers, thresholds, located)

    def tells_apart(self, names: Sequence[str]) -> bool:
        """Whether it still has two answers if its classes are called `names`."""
        return len(set(compress([*names, None], self.known))) > 1

    def shares(self, vectors: np.ndarray) -> np.ndarray:
        """What a drift reference is made of: the greatest in a row is the answer's probability."""
        return self.probabilities(vectors)

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        return self.logits(vectors).argmax(axis=1)

    def with_columns(self, columns: np.ndarray) -> "LinearHead":
        """The classes at `columns`, in that order. -1 adds a class with no evidence."""
        columns = np.r_[columns, self.class_count : len(self.bias)]
        bias = np.where(columns >= 0, self.bias[columns], UNKNOWN_BIAS).astype(np.float32)
        return replace(self, weights=self.weights[:, columns], bias=bias)

    def spread(self, vectors: np.ndarray) -> float:
        """How far apart an item's logits usually lie."""
        logits = self.logits(vectors)[:, self.known]
        return float(np.sqrt(logits.var(axis=1).mean())) + 1e-9

    def toward(self, other: "LinearHead", share: float) -> "LinearHead":
        """A blend with a head that has the same columns."""
        weights = self.weights + share * (other.weights - self.weights)
        return replace(self, weights=weights, bias=self.bias + share * (other.bias - self.bias))

    def cooled(self, temperature: float) -> "LinearHead":
        """The same decisions, with logits divided by `temperature`."""
        bias = np.where(self.bias > UNKNOWN_BIAS / 2, self.bias / temperature, self.bias)
        weights = (self.weights / temperature).astype(np.float32)
        return LinearHead(weights, bias.astype(np.float32), self.parts, self.softness / temperature)


@dataclass(frozen=True)
class Examples:
    """Vectors (n, D), their answers (n,) and how much each counts (n,)."""

    vectors: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def balanced(cls, vectors: np.ndarray, labels: np.ndarray, class_count: int) -> "Examples":
        """Every class weighs the same. Its mean example weighs one, and so does each "none"."""
        weights, real = np.ones(len(labels), np.float32), labels < class_count
        sizes = np.bincount(labels[real])
        weights[real] = real.sum() / (sizes[labels[real]] * np.count_nonzero(sizes))
        return cls(vectors, labels, weights)

    def background(self, class_count: int) -> np.ndarray:
        """The centres (parts, D) of the "none" examples. Each is nearest to one at least."""
        members = self.vectors[self.labels == class_count]
        centres = prototypes_of(members, MAX_PARTS)
        return centres[np.unique(nearest(members, centres, 1).indices)]

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(
            np.concatenate([self.vectors, other.vectors]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.weights, other.weights]),
        )


@dataclass(frozen=True)
class Prior:
    """Each class's weights are Gaussian around its column of `mean` (D, classes).

    `variances` (D + 1,) go with the dimensions, and then the bias.
    """

    mean: np.ndarray
    variances: np.ndarray

    @classmethod
    def plain(cls, width: int, class_count: int) -> "Prior":
        return cls(np.zeros((width, class_count)), np.full(width + 1, INVERSE_PENALTY))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Row by row. Negligible terms become zero, as subnormal floats slow arithmetic many times."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    terms = np.exp(np.maximum(shifted, -40)) * (shifted > -40)
    return terms / terms.sum(axis=-1, keepdims=True)


def margins(scores: np.ndarray) -> np.ndarray:
    """Lead of the top class over the runner-up: (items, classes) to (items,)."""
    runner_up, top = np.partition(scores, -2, axis=1)[:, -2:].T
    return top - runner_up


def fit_head(
    examples: Examples,
    class_count: int,
    kind: HeadKind = "logistic",
    *,
    prior: Prior | None = None,
    start: LinearHead | None = None,
    background: np.ndarray | None = None,
    iterations: int = 25,
) -> LinearHead:
    """Minimise the weighted loss plus the `prior`'s penalty, by L-BFGS.

    `start` is a head to continue from. It knows the same classes, and has the same `background`.
    """
    width, columns = examples.vectors.shape[1], examples.labels.copy()
    if background is None:
        background = examples.background(class_count)
    none = columns == class_count
    columns[none] += nearest(examples.vectors[none], background, 1).indices.ravel()
    classes, labels = np.unique(columns, return_inverse=True)
    loss_of = {"logistic": _cross_entropy, "svm": _squared_hinge}[kind]
    prior = prior or Prior.plain(width, class_count)
    centre = np.pad(prior.mean, ((0, 1), (0, len(background))))[:, classes].astype(np.float32)
    steps = (_FIRST_STEP * np.sqrt(prior.variances / INVERSE_PENALTY)).astype(np.float32)[:, None]
    stiffness = _FIRST_STEP**2 / INVERSE_PENALTY

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = centre + steps * flat.astype(np.float32).reshape(width + 1, -1)
        losses, slopes = loss_of(examples.vectors @ matrix[:-1] + matrix[-1], labels)
        slopes *= examples.weights[:, None]
        gradient = steps * np.vstack([examples.vectors.T @ slopes, slopes.sum(axis=0)])
        loss = examples.weights @ losses + stiffness * flat @ flat / 2
        return float(loss), gradient.ravel() + stiffness * flat

    fitted = np.zeros((width + 1, class_count + len(background)), np.float32)
    fitted[-1] = UNKNOWN_BIAS
    fitted[:, classes] = np.vstack([start.weights, start.bias])[:, classes] if start else centre
    if len(classes) > 1:
        options = {"maxiter": iterations, "maxcor": 5, "ftol": 1e-2 / iterations}
        first = ((fitted[:, classes] - centre) / steps).ravel()
        found = minimize(objective, first, jac=True, method="L-BFGS-B", options=options)
        fitted[:, classes] = centre + steps * found.x.reshape(width + 1, -1)
    return LinearHead(fitted[:-1], fitted[-1], len(background))


def fit_supervised(
    vectors: np.ndarray, labels: np.ndarray, class_count: int, kind: HeadKind = "logistic"
) -> LinearHead:
    """The class-balanced head on labels alone."""
    return fit_head(Examples.balanced(vectors, labels, class_count), class_count, kind)


def _cross_entropy(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's loss (n,) and its derivative by the logits (n, classes)."""
    own = np.arange(len(labels)), labels
    slopes = softmax(logits)
    losses = logits.max(axis=1) - logits[own] - np.log(slopes.max(axis=1))
    slopes[own] -= 1
    return losses, slopes


def _squared_hinge(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_cross_entropy`, for one support vector machine per class against the rest."""
    signs = np.full_like(logits, -1 / SVM_MARGIN)
    signs[np.arange(len(labels)), labels] *= -1
    shortfall = np.maximum(1 - signs * logits, 0)
    return (shortfall**2).sum(axis=1), -2 * signs * shortfall
