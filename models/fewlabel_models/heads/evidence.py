"""What is known about a pool: its labels, its class names and the validation sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MIN_VALIDATION = 30


@dataclass(frozen=True)
class Evidence:
    """Classes are numbered from zero, and "none of these" is `class_count`.

    `labels` (n,) is -1 where unlabeled. `names` has one per class, or none for images and vectors.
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

    @property
    def class_labels(self) -> np.ndarray:
        """`labels`, with "none" as unlabeled."""
        return np.where(self.labels < self.class_count, self.labels, -1)

    @property
    def can_validate(self) -> bool:
        return len(self.validation_labels) >= MIN_VALIDATION
