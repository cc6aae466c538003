"""The stored items nearest to query vectors."""

import numpy as np

from fewlabel_store.vectors.index import VectorIndex

_FEW = 2000


def search(
    index: VectorIndex, queries: np.ndarray, k: int, among: np.ndarray | None = None
) -> list[list[tuple[int, float]]]:
    """Per query, up to `k` rows with their cosine similarity, nearest first.

    `among` has a flag for each row, and only searchable ones are set. The search is exact among
    few rows and in a pool with no index. Scores are exact in any case.
    """
    file, proposed = index.file, np.zeros((len(queries), 0), np.int64)
    few = among is not None and np.count_nonzero(among) <= max(_FEW, 2 * k)
    if not few and (candidates := index.candidates(queries, k, among)):
        proposed, rest = candidates
    else:
        rest = np.flatnonzero(index.searchable() if among is None else among)
    scanned, results = file.nearest(queries, k, rest), []
    for at, rows in enumerate(proposed):
        rows = np.sort(rows[(rows >= 0) & file.has(rows)])
        scores = np.concatenate([file.read(rows) @ queries[at], scanned.similarities[at]])
        best = np.argsort(-scores, kind="stable")[:k]
        rows = np.concatenate([rows, scanned.indices[at]])[best]
        results.append(list(zip(rows.tolist(), scores[best].clip(-1, 1).tolist(), strict=True)))
    return results
