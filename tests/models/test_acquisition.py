import numpy as np
import pytest

from fewlabel_models.acquisition import STRATEGIES, Situation, select
from fewlabel_models.errors import InvalidInput
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.linear import LinearHead, fit_supervised
from tests.clusters import clusters, pool_of, reveal

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def situation_of(vectors, labels=None, head=None, pending=(), withheld=()):
    positions = np.arange(len(vectors))
    labels = np.full(len(vectors), -1) if labels is None else labels
    class_count = max(labels.max() + 1, 0 if head is None else len(head.bias))
    if head is None and class_count:
        head = fit_supervised(vectors[labels >= 0], labels[labels >= 0], class_count)
    available = (labels < 0) & ~np.isin(positions, [*pending, *withheld])
    pool = pool_of(vectors.astype(np.float32))
    return Situation(pool, labels, head, class_count, available, np.isin(positions, pending))


def picked(strategy, situation, count, seed=0):
    return [pick.index for pick in select(strategy, situation, count, seed=seed)]


@every_strategy
@pytest.mark.parametrize("labeled_classes", [0, 1, 3])
@pytest.mark.parametrize("count", [0, 7, 500])
def test_picks_are_distinct_available_explained_and_repeatable(strategy, labeled_classes, count):
    vectors, truth = clusters([20] * 3)
    labels = np.where(truth < labeled_classes, reveal(truth, 2), -1)
    situation = situation_of(vectors, labels, pending=[5, 6], withheld=range(30, 36))
    picks = select(strategy, situation, count, seed=1)
    indices = [pick.index for pick in picks]
    assert len(set(indices)) == len(indices) == min(count, situation.available.sum())
    assert situation.available[indices].all()
    assert all(pick.reason for pick in picks)
    assert picks == select(strategy, situation, count, seed=1)


@every_strategy
@pytest.mark.parametrize("copies", [[5, 5], [300, 1]])
def test_one_of_each_distinct_vector_comes_first(strategy, copies):
    vectors = np.repeat(np.eye(2), copies, axis=0)
    head = LinearHead(np.diag([1.0, 5.0]), np.zeros(2))
    indices = picked(strategy, situation_of(vectors, head=head), 6)
    assert len(indices) == 6
    assert vectors[indices[:2]].sum(axis=0).tolist() == [1, 1]


@every_strategy
def test_copies_of_labeled_and_pending_items_come_last(strategy):
    vectors = np.repeat(np.eye(3), [30, 30, 1], axis=0)
    situation = situation_of(vectors, np.r_[0, [-1] * 60], pending=[30])
    assert picked(strategy, situation, 3)[0] == 60


@every_strategy
def test_a_pool_of_one_item_gives_that_item(strategy):
    assert picked(strategy, situation_of(np.eye(1)), 5) == [0]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("margin", [0, 4, 1, 2]), ("least-confidence", [1, 2, 0, 4]), ("entropy", [2, 1, 3, 0])],
)
def test_uncertainty_rules_rank_handwritten_probabilities_with_ties_by_position(strategy, expected):
    probabilities = [
        [0.49, 0.49, 0.01, 0.01],
        [0.40, 0.38, 0.21, 0.01],
        [0.43, 0.19, 0.19, 0.19],
        [0.70, 0.10, 0.10, 0.10],
        [0.49, 0.49, 0.01, 0.01],
    ]
    head = LinearHead(np.log(probabilities), np.zeros(4))
    assert picked(strategy, situation_of(np.eye(5), head=head), 4) == expected


def test_coreset_takes_the_farthest_point_each_time():
    angles = np.radians([0, 20, 90, 150, 180])
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    assert picked("coreset", situation_of(vectors, pending=[0]), 4) == [4, 2, 3, 1]


def test_badge_draws_as_if_the_gradients_were_built():
    vectors = unit(np.random.default_rng(0).normal(size=(5, 4)))
    head = LinearHead(np.random.default_rng(1).normal(size=(4, 3)), np.zeros(3))
    probabilities = head.probabilities(vectors)
    residuals = probabilities - np.eye(3)[probabilities.argmax(axis=1)]
    gradients = np.einsum("nc,nd->ncd", residuals, vectors).reshape(5, -1)
    first = np.linalg.norm(gradients, axis=1).argmax()
    distances = ((gradients - gradients[first]) ** 2).sum(axis=1)
    situation = situation_of(vectors, head=head)
    draws = np.array([picked("badge", situation, 2, seed) for seed in range(600)])
    assert (draws[:, 0] == first).all()
    shares = np.bincount(draws[:, 1], minlength=5) / 600
    np.testing.assert_allclose(shares, distances / distances.sum(), atol=0.06)


@pytest.mark.parametrize("scale", [1, 20])
def test_herding_opens_with_one_item_of_each_cluster(scale):
    vectors, truth = clusters(scale * np.array([60, 40, 30, 20]), noise=0.1)
    assert sorted(truth[picked("herding", situation_of(vectors), 4)]) == [0, 1, 2, 3]


def test_herding_leaves_a_cluster_to_the_person_who_holds_it():
    vectors, truth = clusters([60, 20], noise=0.1)
    assert truth[picked("herding", situation_of(vectors, pending=[0]), 1)] == [1]


def test_herding_finds_a_class_of_one_percent():
    vectors, truth = clusters([495, 495, 10])
    labels = np.where(truth < 2, reveal(truth, 5), -1)
    assert 2 in truth[picked("herding", situation_of(vectors, labels), 5)]


def test_an_unknown_strategy_is_refused_with_the_choices():
    with pytest.raises(InvalidInput, match=r"'best'.*herding, margin"):
        select("best", situation_of(np.eye(2)), 1, seed=0)
