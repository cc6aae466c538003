"""Neighbour search against scikit-learn, and near-copy detection."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from fewlabel_models.geometry.near_copies import near_copies
from fewlabel_models.geometry.neighbours import graph, unit, update_graph


def test_the_graph_matches_scikit_learn():
    vectors = unit(np.random.default_rng(0).normal(size=(3000, 8)))
    expected = NearestNeighbors(n_neighbors=5).fit(vectors).kneighbors(return_distance=False)
    assert (graph(vectors, 5).indices == expected).mean() > 0.9995


@pytest.mark.parametrize("seed", range(10))
def test_an_updated_graph_equals_a_fresh_one(seed):
    rng = np.random.default_rng(seed)
    everything = unit(rng.normal(size=(60, 6)))
    before, after = (np.flatnonzero(rng.random(60) < rng.uniform(0.05, 1)) for _ in range(2))
    moved_to = np.array([after.tolist().index(at) if at in after else -1 for at in before], int)
    updated = update_graph(graph(everything[before], 4), moved_to, everything[after], 4)
    np.testing.assert_array_equal(updated.indices, graph(everything[after], 4).indices)


def test_copies_are_found_and_a_tight_cluster_is_not_mistaken_for_them():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(4, 32))
    points = unit(centres[rng.integers(4, size=1050)] + rng.normal(0, 0.05, (1050, 32)))
    pool, reserved = points[:1000], points[1000:]
    pool[:10] = unit(reserved[:10] + rng.normal(0, 0.001, (10, 32)))
    assert np.flatnonzero(near_copies(pool, reserved)).tolist() == list(range(10))
