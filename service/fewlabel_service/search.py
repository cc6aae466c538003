"""The stored items nearest to query vectors."""

from collections.abc import Iterator

import numpy as np

from fewlabel_models.neighbours import nearest, top_k
from fewlabel_store.vectors import VectorFile

_BLOCK = 65_536


def search(
    file: VectorFile, queries: np.ndarray, k: int, among: np.ndarray | None = None
) -> list[list[tuple[int, float]]]:
    """Per query, up to `k` rows with their cosine similarity, nearest first. Exact."""
    rows = [np.zeros((len(queries), 0), np.int64)]
    scores = [np.zeros((len(queries), 0), np.float32)]
    for block_rows, block in _blocks(file, among):
        found = nearest(queries, block, k)
        rows.append(block_rows[found.indices])
        scores.append(found.similarities)
    best = top_k(np.hstack(scores), k)
    best_rows = np.take_along_axis(np.hstack(rows), best.indices, axis=1)
    return [
        list(zip(found_rows.tolist(), similarities.clip(-1, 1).tolist(), strict=True))
        for found_rows, similarities in zip(best_rows, best.similarities, strict=True)
    ]


def _blocks(file: VectorFile, among: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    matrix, present = file.view()
    rows = np.flatnonzero(present) if among is None else np.sort(among[file.has(among)])
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        unbroken = block[-1] - block[0] + 1 == len(block)  # Then the file serves without a copy.
        yield block, matrix[block[0] : block[-1] + 1] if unbroken else matrix[block]
