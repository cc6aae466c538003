"""Exact nearest neighbours of unit vectors, in blocks, so that memory stays level."""

from dataclasses import dataclass

import numpy as np

_BLOCK_CELLS = 8_000_000


@dataclass(frozen=True)
class Neighbours:
    """Per query, positions in the pool and cosine similarities: (queries, k), nearest first."""

    indices: np.ndarray
    similarities: np.ndarray


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to length one. Zero rows stay zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)


def top_k(scores: np.ndarray, k: int) -> Neighbours:
    """The `k` highest scores of each row, ties among them in column order."""
    columns = scores.shape[1]
    if k == 1 and columns:
        best = scores.argmax(axis=1)[:, None]
    elif k < columns:
        best = np.sort(np.argpartition(scores, columns - k, axis=1)[:, columns - k :], axis=1)
    else:
        best = np.broadcast_to(np.arange(columns), scores.shape)
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
    best = np.take_along_axis(best, order, axis=1)
    return Neighbours(best.astype(np.int32), np.take_along_axis(scores, best, axis=1))


def nearest(
    queries: np.ndarray, pool: np.ndarray, k: int, *, own: np.ndarray | None = None
) -> Neighbours:
    """Up to `k` neighbours per query. `own` gives each query's own position, which is skipped."""
    k = max(0, min(k, len(pool) - (own is not None)))
    indices = np.zeros((len(queries), k), np.int32)
    similarities = np.zeros((len(queries), k), np.float32)
    step = max(1, _BLOCK_CELLS // max(1, len(pool)))
    for start in range(0, len(queries) if k else 0, step):
        block = slice(start, start + step)
        scores = queries[block] @ pool.T
        if own is not None:
            scores[np.arange(len(scores)), own[block]] = -np.inf
        found = top_k(scores, k)
        indices[block], similarities[block] = found.indices, found.similarities
    return Neighbours(indices, similarities)


def graph(vectors: np.ndarray, k: int) -> Neighbours:
    """Each vector's `k` nearest others."""
    return nearest(vectors, vectors, k, own=np.arange(len(vectors)))


def update_graph(old: Neighbours, moved_to: np.ndarray, vectors: np.ndarray, k: int) -> Neighbours:
    """`graph(vectors, k)`, reusing `old` for the vectors that it already covered.

    `moved_to` gives each old vector's position in `vectors`, or -1 if it is gone.
    """
    if old.indices.shape[1] != k or len(vectors) <= k:
        return graph(vectors, k)
    indices = np.full((len(vectors), k), -1, np.int32)
    similarities = np.zeros((len(vectors), k), np.float32)
    kept = moved_to >= 0
    indices[moved_to[kept]] = moved_to[old.indices[kept]]
    similarities[moved_to[kept]] = old.similarities[kept]

    intact = (indices >= 0).all(axis=1)
    added = np.setdiff1d(np.arange(len(vectors)), moved_to)
    if len(added) and intact.any():
        rivals = nearest(vectors[intact], vectors[added], k)
        merged = top_k(np.hstack([similarities[intact], rivals.similarities]), k)
        positions = np.hstack([indices[intact], added[rivals.indices]])
        indices[intact] = np.take_along_axis(positions, merged.indices, axis=1)
        similarities[intact] = merged.similarities
    stale = np.flatnonzero(~intact)
    fresh = nearest(vectors[stale], vectors, k, own=stale)
    indices[stale], similarities[stale] = fresh.indices, fresh.similarities
    return Neighbours(indices, similarities)
