"""A guess at an encoder's vector from a text's tokens alone. It owes nothing to any label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse

from fewlabel_models.geometry.prototypes import BLEND

STUDENT_FILE = "student.npz"

_RIDGE = 0.1
_STEPS = 12
_MOST_TOKENS = 12_000
_LEAST_KNOWN = 0.7


@dataclass(frozen=True)
class Student:
    """A row of `table` for each of the rising `tokens`. Each was in several of the pool's texts."""

    tokens: np.ndarray
    table: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[np.ndarray], vectors: np.ndarray) -> "Student":
        """Ridge regression from token ids, by conjugate gradients on all columns at once."""
        sets = [np.unique(each) for each in texts]
        tokens, counts = np.unique(np.concatenate(sets), return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_TOKENS]
        tokens = np.sort(tokens[common[counts[common] >= BLEND]])
        sizes = np.array(list(map(len, sets)))
        rows, ids = np.repeat(np.arange(len(sets)), sizes), np.concatenate(sets)
        rows, ids = rows[known := np.isin(ids, tokens)], ids[known]
        entries = (sizes[rows] ** -0.5).astype(np.float32), (rows, tokens.searchsorted(ids))
        bags = sparse.csr_array(entries, shape=(len(sets), len(tokens)))
        return cls(tokens, _ridge(bags, vectors).astype(np.float16).astype(np.float32))

    @classmethod
    def read(cls, path: Path) -> "Student":
        with np.load(path) as arrays:
            return cls(arrays["tokens"], arrays["table"].astype(np.float32))

    def write(self, path: Path) -> None:
        np.savez(path, tokens=self.tokens, table=self.table.astype(np.float16))

    def guess(self, texts: Sequence[np.ndarray]) -> np.ndarray:
        """A guess is shorter the less the tokens agree, and zero if too many of them are new."""
        guesses = np.zeros((len(texts), self.table.shape[1]), np.float32)
        for guess, ids in zip(guesses, texts, strict=True):
            own = set(ids.tolist())
            rows = [self._rows[each] for each in own if each in self._rows]
            if rows and len(rows) >= _LEAST_KNOWN * len(own):
                guess += self.table[sorted(rows)].sum(axis=0) / len(own) ** 0.5
        return guesses

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {token: row for row, token in enumerate(self.tokens.tolist())}


def _ridge(bags: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    across = bags.T.tocsr()
    scale = 1 / (bags.multiply(bags).sum(axis=0)[:, None] + _RIDGE)
    residual = across @ targets
    weights, direction = np.zeros_like(residual), scale * residual
    size = (residual * direction).sum(axis=0) + 1e-20
    for _ in range(_STEPS):
        curved = across @ (bags @ direction) + _RIDGE * direction
        step = size / ((direction * curved).sum(axis=0) + 1e-20)
        weights += step * direction
        residual -= step * curved
        earlier, size = size, (scale * residual**2).sum(axis=0) + 1e-20
        direction = scale * residual + size / earlier * direction
    return weights
