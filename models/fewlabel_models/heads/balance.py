"""Telling a pool with rare classes from one whose classes are of similar size."""

import numpy as np

_EVEN, _UNEVEN = 0.1, 0.8


def imbalance(classes: np.ndarray, class_count: int = 0) -> float:
    """From 0, where `classes` could be a sample of equal classes, to 1, where they clearly differ.

    It rises with the squared coefficient of variation of the counts, less what sampling explains.
    Classes that never occur count only up to `class_count`.
    """
    counts = np.unique(classes, return_counts=True)[1]
    counts = np.pad(counts, (0, max(0, class_count - len(counts))))
    if len(counts) < 2 or not counts.any():
        return 0.0
    dispersion = (counts.var(ddof=1) - counts.mean()) / counts.mean() ** 2
    return float(np.interp(dispersion, [_EVEN, _UNEVEN], [0, 1]))
