import math

import numpy as np
import pytest
import torch

from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_training.networks.adapter import TEMPERATURE, neighbour_loss, train_adapter
from tests.clusters import WIDTH, clusters
from tests.small_pools import separation


def adapted(adapter, vectors):
    with torch.no_grad():
        return adapter(torch.from_numpy(vectors)).numpy()


def precision_at_ten(vectors, truth):
    return np.mean(truth[graph(vectors, 10).indices] == truth[:, None])


def test_unrelated_items_give_the_closed_form_loss():
    expected = math.log(1 + 2 * math.exp(-1 / TEMPERATURE))
    assert neighbour_loss(torch.eye(3), torch.eye(3)).item() == pytest.approx(expected, rel=1e-3)


def test_a_collapsed_adapter_has_the_loss_of_a_guess():
    same = torch.eye(4)[[0] * 8]
    assert neighbour_loss(same, same).item() == pytest.approx(math.log(8))


def test_the_leading_dimensions_are_the_centred_input_and_the_rest_are_learned():
    vectors, _ = clusters([50] * 3)
    adapter = train_adapter(vectors, seed=0)
    base, learned = np.split(adapted(adapter, vectors), [adapter.base_width], axis=1)
    np.testing.assert_allclose(unit(base), unit(vectors - vectors.mean(axis=0)), atol=0.01)
    assert np.abs(base - learned).max() > 0.05


def test_search_among_unseen_items_is_no_worse_than_the_backbones():
    adapter = train_adapter(clusters([40] * 20, noise=0.2)[0], seed=0)
    unseen, truth = clusters([20] * 20, noise=0.2, seed=1)
    assert precision_at_ten(adapted(adapter, unseen), truth) >= precision_at_ten(unseen, truth)


def test_the_learned_part_draws_unseen_items_of_a_class_together():
    adapter = train_adapter(clusters([40] * 20, noise=0.2)[0], seed=0)
    unseen, truth = clusters([20] * 20, noise=0.2, seed=1)
    base, learned = np.split(adapted(adapter, unseen), [adapter.base_width], axis=1)
    assert separation(learned, truth) > separation(base, truth) + 0.04


@pytest.mark.parametrize("count", [1, 2, 50, 100])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_tiny_pools_and_pools_of_copies_give_unit_vectors(count, noise):
    vectors, _ = clusters([count], noise)
    result = adapted(train_adapter(vectors, seed=0), vectors)
    assert result.shape == (count, 2 * WIDTH)
    np.testing.assert_allclose(np.linalg.norm(result, axis=1), 1, rtol=1e-5)


def test_the_seed_alone_decides_the_result():
    vectors, _ = clusters([50] * 2)
    first, again, other = (adapted(train_adapter(vectors, seed=s), vectors) for s in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
