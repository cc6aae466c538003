"""A bounded summary of the pool, against which an input's novelty is measured."""

import numpy as np
from scipy import sparse

from fewlabel_models.neighbours import nearest, unit

MAX_PROTOTYPES = 1024


def summarise(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Prototypes (k, d) of unit `vectors` (n, d), and each vector's distance to them without it."""
    count = len(vectors)
    seeds = np.random.default_rng(0).permutation(count)[:MAX_PROTOTYPES]
    owner = nearest(vectors, vectors[seeds], 1).indices[:, 0]
    owner[seeds] = np.arange(len(seeds))
    members = sparse.csr_array((np.ones(count, np.float32), (owner, np.arange(count))))
    sums = members @ vectors
    prototypes = unit(sums)
    others = nearest(vectors, prototypes, 1, own=owner).similarities.max(axis=1, initial=-1)
    without_it = (unit(sums[owner] - vectors) * vectors).sum(axis=1)
    return prototypes, 1 - np.maximum(others, without_it)
