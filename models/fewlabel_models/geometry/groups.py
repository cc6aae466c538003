"""Dividing a pool into groups, with no need to know how many there are.

Small k-means cells are joined while the neighbour graph links them more than chance would, as in
modularity clustering (Newman 2004). Vectors are first smoothed over that graph.
"""

import numpy as np
from scipy import sparse

from fewlabel_models.geometry.neighbours import nearest, unit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.geometry.prototypes import prototypes_of

_CELLS = 3  # Times the root of the pool's size.
_LINKED = 1.5  # Times chance.
_SMALLEST = 3


def groups_of(pool: Pool, count: int | None = None) -> list[np.ndarray]:
    """Each group's positions, the most typical first. The largest group comes first."""
    size = len(pool.vectors)
    if size < 2 * _SMALLEST:
        return [np.arange(size)][:size]
    smooth = unit(pool.averaging @ (pool.averaging @ pool.vectors) + 0.01 * pool.vectors)
    centres = prototypes_of(smooth, max(int(_CELLS * size**0.5), 2 * (count or 0)))
    cells = np.unique(nearest(smooth, centres, 1).indices[:, 0], return_inverse=True)[1]
    members = sparse.csr_array((np.ones(size), (np.arange(size), cells)))
    links = (members.T @ (pool.averaging + pool.averaging.T) @ members).toarray()
    owners = _joined(links / links.sum(), members.T @ pool.vectors, count)[cells]
    found = [np.flatnonzero(owners == each) for each in np.unique(owners)]
    return sorted((_typical_first(pool.vectors, each) for each in found), key=len, reverse=True)


def _joined(links: np.ndarray, sums: np.ndarray, count: int | None) -> np.ndarray:
    """Each cell's group. Likeness decides among cells that no link joins."""
    owners, live = np.arange(len(links)), np.ones(len(links), bool)
    degrees, likeness = links.sum(axis=1), 1e-3 * (1 + unit(sums) @ unit(sums).T)
    while live.sum() > (count or 1):
        lift = (links / np.outer(degrees, degrees) + likeness) * np.outer(live, live)
        np.fill_diagonal(lift, 0)
        kept, gone = np.unravel_index(lift.argmax(), lift.shape)
        if count is None and lift[kept, gone] < _LINKED:
            break
        links[kept] += links[gone]
        links[:, kept] += links[:, gone]
        degrees[kept] += degrees[gone]
        live[gone], owners[owners == gone] = False, kept
    return owners


def _typical_first(vectors: np.ndarray, members: np.ndarray) -> np.ndarray:
    return members[np.argsort(-vectors[members] @ vectors[members].mean(axis=0), kind="stable")]
