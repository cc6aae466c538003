"""Noticing that the unlabeled data looks unlike the labeled data."""

import numpy as np

from fewlabel_models.geometry.neighbours import nearest

_SAMPLE = 2000
_MIN_LABELED, _MIN_UNLABELED = 10, 50


def mismatch_warning(labeled: np.ndarray, unlabeled: np.ndarray, what: str) -> str | None:
    """Warn when most labeled vectors lie farther from `unlabeled` than 95% of its own members."""
    if len(labeled) < _MIN_LABELED or len(unlabeled) < _MIN_UNLABELED:
        return None
    some = np.arange(0, len(unlabeled), max(1, len(unlabeled) // _SAMPLE))
    usual = np.quantile(nearest(unlabeled[some], unlabeled, 1, own=some).similarities, 0.05)
    outside = (nearest(labeled[:_SAMPLE], unlabeled, 1).similarities < usual - 1e-4).mean()
    if outside <= 0.5:
        return None
    return (
        f"The {what} look unlike the labeled ones: {outside:.0%} of the labeled items have no "
        "close neighbour among them, where 5% is usual. They may teach the model little."
    )
