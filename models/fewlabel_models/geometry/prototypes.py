"""Compressing many vectors into a few, cheaply enough to do at every refit."""

import numpy as np
from scipy import sparse

from fewlabel_models.geometry.neighbours import nearest, unit

BLEND = 4
_AXES_SAMPLE = 4000
_STEPS = 3


def principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal columns that span most of `vectors` (n, d).

    Subspace iteration from a seeded start. With n or d up to `count`, nothing is lost.
    """
    sample = vectors[:: 1 + len(vectors) // _AXES_SAMPLE]
    shape = (sample.shape[1], min(count, *sample.shape))
    axes = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_STEPS):
        axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
    return axes


def prototypes_of(vectors: np.ndarray, count: int) -> np.ndarray:
    """At most `count` unit centres, by spherical k-means. Fewer vectors stand for themselves."""
    vectors = unit(vectors)
    if len(vectors) <= count:
        return vectors
    centres = vectors[np.random.default_rng(0).permutation(len(vectors))[:count]]
    for _ in range(_STEPS):
        owners = nearest(vectors, centres, 1).indices[:, 0]
        members = (np.ones(len(vectors), np.float32), (owners, np.arange(len(vectors))))
        centres = unit((sparse.csr_array(members) @ vectors)[np.unique(owners)])
    return centres


def blends_of(vectors: np.ndarray, count: int, among: np.ndarray) -> np.ndarray:
    """As `prototypes_of`, but each is the mean of at least `BLEND` rows of `among`.

    `among` includes `vectors`. So no single vector can be read from the result.
    """
    centres = prototypes_of(vectors, min(count, -(-len(vectors) // BLEND)))
    if len(centres):
        owners = nearest(unit(vectors), centres, 1).indices[:, 0]
        small = np.bincount(owners, minlength=len(centres)) < BLEND
        centres[small] = unit(among[nearest(centres[small], among, BLEND).indices].mean(axis=1))
    return centres
