"""What the rules owe to their finer parts, on pools where they pick badly without them."""

import numpy as np

from fewlabel_models.acquisition import Situation, select
from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.heads.learner import LearnSettings, learn
from tests.clusters import WIDTH, clusters, evidence_of, pool_of, reveal


def picked(strategy, pool, labels, count, seed=0):
    class_count = labels.max() + 1
    learned = class_count and learn(pool, evidence_of(labels, class_count), LearnSettings(), seed=0)
    head = learned.head if learned else None
    situation = Situation(pool, labels, head, class_count, labels < 0, np.zeros(len(labels), bool))
    return [pick.index for pick in select(strategy, situation, count, seed=seed)]


def test_herding_turns_to_unseen_classes_once_the_labels_show_imbalance():
    vectors, truth = clusters([500, 100, 15, 15], seed=2)
    labels = np.select([truth == 0, truth == 1], [reveal(truth, 30), reveal(truth, 3)], -1)
    assert np.sum(truth[picked("herding", pool_of(vectors), labels, 10)] >= 2) >= 8


def test_herding_covers_the_groups_that_the_adapter_found():
    adapted, truth = clusters([60, 50, 40, 30, 20, 20], noise=0.1)
    vectors = unit(np.hstack([clusters([len(truth)], noise=1, seed=1)[0], adapted]))
    pool = Pool(vectors, graph(vectors, GRAPH_DEGREE), WIDTH)
    assert sorted(truth[picked("herding", pool, reveal(truth, 0), 6)]) == list(range(6))


def test_random_picks_favour_no_item():
    pool, labels = pool_of(np.eye(5, dtype=np.float32)), np.full(5, -1)
    firsts = [picked("random", pool, labels, 1, seed)[0] for seed in range(500)]
    np.testing.assert_allclose(np.bincount(firsts, minlength=5) / 500, 0.2, atol=0.06)
