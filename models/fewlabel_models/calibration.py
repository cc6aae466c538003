"""Making confidence mean what it says."""

import numpy as np

from fewlabel_models.head import fit_supervised


def out_of_fold(
    vectors: np.ndarray, labels: np.ndarray, class_count: int, *, seed: int
) -> np.ndarray:
    """Probabilities (n, classes) for each labeled item, from a head that did not see it."""
    folds = np.random.default_rng(seed).permutation(len(labels)) % 5
    probabilities = np.full((len(labels), class_count), 1 / class_count, np.float32)
    for fold in np.unique(folds) if len(labels) > 1 else ():
        held = folds == fold
        head = fit_supervised(vectors[~held], labels[~held], class_count)
        probabilities[held] = head.probabilities(vectors[held])
    return probabilities
