"""The items that learning and acquisition work on."""

from dataclasses import dataclass

import numpy as np

from fewlabel_models.neighbours import Neighbours

GRAPH_DEGREE = 15


@dataclass(frozen=True)
class Pool:
    """Unit vectors (n, D), labeled items included, and `graph(vectors, GRAPH_DEGREE)`.

    The leading `base_width` dimensions hold the centred base vector and the rest the adapter's.
    """

    vectors: np.ndarray
    neighbours: Neighbours
    base_width: int
