"""What to expect of a head's weights before it sees the labels one by one."""

import numpy as np

from fewlabel_models.heads.class_names import Names
from fewlabel_models.heads.linear import INVERSE_PENALTY, Prior

_NAMES_KEPT = 0.65  # They were weighed on the same labels, which flatters them.
_VARIANCE, _PER_CLASS_POWER = 2.5, 0.6  # More classes need larger weights to stand apart.
_FEW_PER_CLASS = 16
_BIAS_SHARE = 0.1  # The vectors are centred, so a few labels would only add noise to a bias.
_MOST_WEIGHED = 1000


def steering_prior(
    vectors: np.ndarray, labels: np.ndarray, names: Names, base_width: int, adapter_share: float
) -> Prior:
    """It leans on the names, and on the adapter's part, as far as these labeled items allow."""
    width, class_count = names.directions.shape[1:]
    plenty = max(1, len(labels) / (_FEW_PER_CLASS * class_count))
    variance = min(INVERSE_PENALTY, _VARIANCE * class_count**_PER_CLASS_POWER * plenty**0.5)
    parts = [2 * (1 - adapter_share), 2 * adapter_share] if width > base_width else [1, 0]
    shares = np.repeat([*parts, _BIAS_SHARE], [base_width, width - base_width, 1])
    mean = np.zeros((width, class_count))
    if names.directions.any():
        some = slice(None, None, 1 + len(labels) // _MOST_WEIGHED)
        mean = _NAMES_KEPT * names.expected_weights(vectors[some], labels[some])
    return Prior(mean, variance * np.maximum(shares, 1e-6))
