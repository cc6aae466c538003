"""Finding pool items that would leak a reserved item into training."""

import numpy as np

from fewlabel_models.geometry.neighbours import nearest, unit

_MAX_DISTANCE = 0.05  # Distances are 1 - cosine.
_MAX_SHARE_OF_EDGE = 0.1
_CHANCE_COPIES = 0.02  # Per reserved item.
_SAME = 1e-10
_SAMPLE_SIZE = 2000


def near_copies(vectors: np.ndarray, reserved: np.ndarray) -> np.ndarray:
    """Mark the rows of `vectors` that nearly copy a row of `reserved`.

    After centring, a near-copy is very similar to the reserved item, and at least ten times closer
    to it than the edge of its neighbourhood (the nearest 1% of the pool, at least ten items). The
    second test keeps a tight cluster of distinct items from counting as copies of one member. In
    data of few dimensions, distinct items come that close by chance, so the test tightens.
    """
    if not len(vectors) or not len(reserved):
        return np.zeros(len(vectors), bool)
    centre = vectors.mean(axis=0)
    vectors, reserved = unit(vectors - centre), unit(reserved - centre)
    sample = vectors[:: max(1, len(vectors) // _SAMPLE_SIZE)]
    around = nearest(reserved, sample, max(10, len(sample) // 100)).indices
    rank = around.shape[1]
    edge, half_way = (_distances(reserved, sample[around[:, at]]) for at in (-1, (rank - 1) // 2))
    # Distance shrinks by this factor each time the number of neighbours within it halves.
    shrink = min(1.0, float(np.median((half_way + _SAME) / (edge + _SAME))))
    halvings = np.log2(rank * len(vectors) / len(sample) / _CHANCE_COPIES)
    reach = np.clip(min(_MAX_SHARE_OF_EDGE, shrink**halvings) * edge, _SAME, _MAX_DISTANCE)
    owner = nearest(vectors, reserved, 1).indices[:, 0]
    return _distances(vectors, reserved[owner]) <= reach[owner]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row, from the difference: a float32 cosine cannot resolve very small ones."""
    gaps = first - second
    return np.einsum("ij,ij->i", gaps, gaps) / 2
