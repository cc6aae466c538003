"""A guess at an encoder's vector from a text's tokens alone. It owes nothing to any label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import onnx
from onnx import numpy_helper
from scipy import sparse

from fewlabel_models.geometry.prototypes import BLEND, principal_axes
from fewlabel_models.modalities.preprocessing import Prepared

_AXES = 192
_RIDGE, _PRIOR_RIDGE = 0.3, 1.0
_STEPS = 12
_PAIR_WEIGHT = 0.5
_FIRST_PAIR, _PAIR_KEYS = 1 << 24, 65_521  # Many pairs share a key, so none can be read from it.
_MOST_LEARNED, _MOST_UNSEEN = 24_000, 32_768
_LEAST_KNOWN = 0.7


@dataclass(frozen=True, eq=False)
class TokenStudent:
    """A row of `table` for each of the rising `tokens`, which pairs of neighbours are among.

    A text's rows are added up, and `axes` turns the sum into a vector. `known` marks the tokens
    that were in several of the pool's texts.
    """

    tokens: np.ndarray
    table: np.ndarray
    axes: np.ndarray | None = None
    known: np.ndarray | None = None

    @classmethod
    def fit(
        cls, texts: Sequence[np.ndarray], vectors: np.ndarray, embeddings: np.ndarray
    ) -> "TokenStudent":
        """Two ridge regressions: from the tokens' `embeddings`, then of the rest from their ids.

        The first gives a meaning to the tokens that the pool hardly has.
        """
        axes, sets = principal_axes(vectors, _AXES), [_keys(each.tolist()) for each in texts]
        keys = np.fromiter(chain.from_iterable(chain(*each) for each in sets), np.int64)
        rows = np.repeat(np.arange(len(sets)), [len(own) + len(pairs) for own, pairs in sets])
        found, counts = np.unique(keys, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_LEARNED]
        learned = found[common[counts[common] >= BLEND]]
        tokens = np.union1d(learned, np.arange(min(len(embeddings), _MOST_UNSEEN)))
        weights = np.where(tokens < _FIRST_PAIR, 1, _PAIR_WEIGHT).astype(np.float32)
        rows, columns = rows[kept := np.isin(keys, tokens)], tokens.searchsorted(keys[kept])
        shares = np.array([len(own) for own, _ in sets], np.float32)[rows] ** -0.5
        bags = sparse.csr_array(
            (shares * weights[columns], (rows, columns)), shape=(len(sets), len(tokens))
        )
        table, targets = np.zeros((len(tokens), axes.shape[1]), np.float32), vectors @ axes
        if len(own := embeddings[tokens[tokens < len(embeddings)]]):
            own = own / np.sqrt(np.square(own).sum(axis=1).mean())
            summed = bags[:, : len(own)] @ own
            spread = summed.T @ summed + _PRIOR_RIDGE * np.eye(own.shape[1])
            table[: len(own)] = own @ np.linalg.solve(spread, summed.T @ targets).astype("f4")
        known = np.isin(tokens, learned)
        table[known] += _ridge(bags[:, np.flatnonzero(known)], targets - bags @ table)
        return cls(tokens, (table * weights[:, None]).astype(np.float16), axes.T.copy(), known)

    def guess(self, prepared: Sequence[Prepared]) -> np.ndarray:
        """Shorter the less the tokens agree. Zero if too many are new, or for several windows."""
        sums = np.zeros((len(prepared), self.table.shape[1]), np.float32)
        for total, each in zip(sums, prepared, strict=True):
            own, pairs = _keys(each.tensor[0].tolist())
            if not each.later and len(own & self._known) >= _LEAST_KNOWN * len(own):
                rows = [row for row in map(self._rows.get, (*own, *pairs)) if row is not None]
                total += self._table.take(sorted(rows), axis=0).sum(axis=0) / len(own) ** 0.5
        return sums if self.axes is None else (sums[:, None] @ self.axes)[:, 0]

    @cached_property
    def _table(self) -> np.ndarray:
        return self.table.astype(np.float32)

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {token: row for row, token in enumerate(self.tokens.tolist())}

    @cached_property
    def _known(self) -> set[int]:
        return set((self.tokens if self.known is None else self.tokens[self.known]).tolist())


def token_embeddings(graph: onnx.GraphProto) -> np.ndarray:
    """The largest table that an encoder looks rows up in: (vocabulary, width)."""
    tensors = {each.name: each for each in graph.initializer if len(each.dims) == 2}
    read = (node.input[0] for node in graph.node if node.op_type == "Gather")
    if not (tables := [tensors[name] for name in read if name in tensors]):
        return np.zeros((0, 0), np.float32)
    table = max(tables, key=lambda each: (each.dims[0], each.dims[1]))
    scales = tensors.get(table.name.removesuffix("table") + "scales")  # Of an int8 table.
    return numpy_helper.to_array(table) * (numpy_helper.to_array(scales) if scales else 1)


def _keys(ids: list[int]) -> tuple[set[int], set[int]]:
    """Of a text's tokens, and of its pairs of neighbours."""
    return set(ids), {_FIRST_PAIR + (a * 40_507 + b) % _PAIR_KEYS for a, b in pairwise(ids)}


def _ridge(bags: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """By conjugate gradients, on all columns at once."""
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
