"""Finding pool items that would leak a reserved item into training."""

import numpy as np

from fewlabel_models.neighbours import nearest, unit

_MIN_SIMILARITY = 0.95
_MAX_DISTANCE_RATIO = 0.1
_SAMPLE_SIZE = 2000


def near_copies(vectors: np.ndarray, reserved: np.ndarray) -> np.ndarray:
    """Mark the rows of `vectors` that nearly copy a row of `reserved`.

    After centring, a near-copy is very similar to the reserved item, and ten times closer to it
    than the edge of its neighbourhood (the nearest 1% of the pool, at least ten items). The second
    test keeps a tight cluster of distinct items from counting as copies of one member.
    """
    if not len(vectors) or not len(reserved):
        return np.zeros(len(vectors), bool)
    centre = vectors.mean(axis=0)
    vectors, reserved = unit(vectors - centre), unit(reserved - centre)
    sample = vectors[:: max(1, len(vectors) // _SAMPLE_SIZE)]
    edge = 1 - nearest(reserved, sample, max(10, len(sample) // 100)).similarities[:, -1]
    closest = nearest(vectors, reserved, 1)
    similarity, owner = closest.similarities[:, 0], closest.indices[:, 0]
    reach = np.maximum(_MAX_DISTANCE_RATIO * edge[owner], 1e-5)
    return (similarity >= _MIN_SIMILARITY) & (1 - similarity <= reach)
