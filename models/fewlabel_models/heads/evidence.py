"""What is known about a pool: its labels, its class names and the validation sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fewlabel_models.geometry.pool import Pool

MIN_VALIDATION = 30
_UNSEEN = 4000


def labeled_among(labels: np.ndarray) -> np.ndarray:
    """Marks the items that `labels`, classes or rows of tags, say anything of."""
    return (labels if labels.ndim == 1 else labels.max(axis=1, initial=-1)) >= 0


@dataclass(frozen=True)
class Vouched:
    """People's labels with machines' added, and the `accuracy` that a head on them can count on.

    The added ones were kept for fitting in, so they would make any head look flawless.
    """

    labels: np.ndarray
    accuracy: float


@dataclass(frozen=True)
class Evidence:
    """Classes are numbered from zero, and "none of these" is `class_count`.

    `labels` is (n,), or (n, classes) for tags, and -1 where unlabeled. `names` has one per class,
    or none if the encoder knows no words.
    `name_vectors` (m, D) embed each class's `name_phrase` and then any descriptions, for the
    classes in `name_classes` (m,). Validation items are outside the pool and shape no weights.
    Nor do `reserved_vectors`, which show what new inputs are like.
    """

    class_count: int
    labels: np.ndarray
    names: Sequence[str]
    name_vectors: np.ndarray
    name_classes: np.ndarray
    validation_vectors: np.ndarray
    validation_labels: np.ndarray
    reserved_vectors: np.ndarray
    target_precision: float
    machines: Mapping[str, np.ndarray] = field(default_factory=dict)  # By source, like `labels`.

    @property
    def class_labels(self) -> np.ndarray:
        """`labels`, with "none" as unlabeled."""
        return np.where(self.labels < self.class_count, self.labels, -1)

    @property
    def labeled(self) -> np.ndarray:
        return labeled_among(self.labels)

    def with_validation(self, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
        """The vectors and labels that may choose an encoder, as they may promote a version."""
        vectors = np.vstack([pool.vectors[self.labeled], self.validation_vectors])
        return vectors, np.concatenate([self.labels[self.labeled], self.validation_labels])

    def unseen(self, pool: Pool) -> np.ndarray:
        """Vectors like those of new inputs, which no label has taught."""
        unlabeled = np.flatnonzero(~self.labeled)
        unseen = np.vstack([self.reserved_vectors, self.validation_vectors])
        if 2 * len(unlabeled) <= len(self.labels):  # They are the easy ones left over.
            return unseen
        return np.vstack([unseen, pool.vectors[unlabeled[:: 1 + len(unlabeled) // _UNSEEN]]])

    @property
    def can_validate(self) -> bool:
        return len(self.validation_labels) >= MIN_VALIDATION
