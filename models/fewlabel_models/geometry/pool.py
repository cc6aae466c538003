"""The items that learning and acquisition work on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fewlabel_models.geometry.neighbours import Neighbours

T = TypeVar("T")

GRAPH_DEGREE = 15
_ONE_WAY_WEIGHT = 0.3
_SAMPLE = 2000
_COMPARED = 10


@dataclass(frozen=True)
class Pool:
    """Unit vectors (n, D), labeled items included, and `graph(vectors, GRAPH_DEGREE)`.

    The leading `base_width` dimensions hold the centred base vector and the rest the adapter's.
    """

    vectors: np.ndarray
    neighbours: Neighbours
    base_width: int

    @property
    def sample(self) -> np.ndarray:
        return self.vectors[:: 1 + len(self.vectors) // _SAMPLE]

    def remembered(self, subject: str, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, which is not run again for this pool until the `subject` has another key."""
        if (kept := self._kept.get(subject)) is None or kept[0] != key:
            kept = self._kept[subject] = key, compute()
        return kept[1]

    @cached_property
    def _kept(self) -> dict[str, tuple[Hashable, Any]]:
        return {}

    def cohesion(self, answers: np.ndarray) -> float:
        """How far neighbours share their `answers` (n,): 0 is chance, and 1 is always.

        A head's answers score high where its classes are clusters, and low where they cut across.
        """
        around = self.neighbours.indices[:, : np.clip(len(answers) // 20, 1, _COMPARED)]
        if not around.size:
            return 0.0
        chance = np.sum((np.bincount(answers) / len(answers)) ** 2)
        return float(((answers[around] == answers[:, None]).mean() - chance) / (1 - chance + 1e-9))

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """Sparse (n, n): `averaging @ values` is each item's weighted mean over its neighbours.

        Nearer neighbours weigh more, and so do mutual ones. The members of a small class must
        reach outside it to fill their lists, but are seldom listed in return.
        """
        count = len(self.vectors)
        # In a small pool a full list of neighbours would span several classes.
        indices = self.neighbours.indices[:, : max(1, count // 20)]
        degree = indices.shape[1]
        weights = np.tile(np.arange(1, degree + 1) ** -0.5, count)
        rows = np.repeat(np.arange(count), degree)
        edges = sparse.csr_array((weights, (rows, indices.ravel())), shape=(count, count))
        either, both = edges.maximum(edges.T), edges.minimum(edges.T)
        edges = _ONE_WAY_WEIGHT * either + (1 - _ONE_WAY_WEIGHT) * both
        shares = sparse.diags_array(1 / np.maximum(edges.sum(axis=1), 1e-12))
        return (shares @ edges).astype(np.float32).tocsr()
