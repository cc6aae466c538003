"""What each part of `learn` adds, on a pool that is learned much worse without it."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.learner import LearnSettings, learn
from tests.clusters import WIDTH, clusters, evidence_of, pool_of, reveal


def learned(vectors, labels, settings=None, **evidence):
    evidence = evidence_of(labels, len(evidence.get("names", ())) or labels.max() + 1, **evidence)
    return learn(pool_of(vectors), evidence, LearnSettings(**settings or {}), seed=0)


def accuracy(head, vectors, truth):
    return np.mean(head.predict(vectors) == truth)


def confidence(head, vectors):
    return head.probabilities(vectors).max(axis=1)


def test_a_class_gains_nothing_from_having_more_labels():
    vectors = np.repeat(clusters([1])[0], 10, axis=0)
    result = learned(vectors, np.repeat([0, 1], [9, 1]))
    for head in (result.supervised, result.head):
        np.testing.assert_allclose(head.probabilities(vectors), 0.5, atol=0.01)


def test_the_svm_setting_gives_a_support_vector_machine():
    vectors, truth = clusters([40] * 3, noise=0.3)
    expected = LinearSVC(C=6).fit(vectors, truth).decision_function(vectors).ravel()
    svm, logistic = (
        1 - np.corrcoef(learned(vectors, truth, {"head": kind}).head.logits(vectors).flat, expected)
        for kind in ("svm", "logistic")
    )
    assert svm[0, 1] < logistic[0, 1] / 5


def test_names_that_read_unlike_any_item_are_drawn_towards_the_pool():
    vectors, truth = clusters([40] * 4, seed=3)
    names = ["billing", "shipping", "returns", "login"]
    askew = np.eye(WIDTH)[:4]
    askew[0, 1], askew[1, -1] = 0.85, 1  # One leans to the next class, whose own name leans away.
    askew = unit(askew)
    result = learned(
        vectors, reveal(truth, 0), {"pseudo_labels": "off"}, names=names, name_vectors=askew
    )
    assert np.mean((vectors @ askew.T).argmax(axis=1) == truth) < 0.95
    assert accuracy(result.head, vectors, truth) > 0.98


def test_neighbours_put_right_most_of_what_the_head_gets_wrong():
    vectors, truth = clusters([100] * 4, noise=0.25, seed=1)
    result = learned(vectors, reveal(truth, 2), {"max_rounds": 1})
    used = result.pseudo_labels >= 0
    wrong_at_first = result.supervised.predict(vectors) != truth
    assert used.mean() > 0.9
    assert np.sum((result.pseudo_labels != truth)[used]) < wrong_at_first[used].sum() / 3


def test_threshold_pseudo_labels_halve_the_errors_on_unseen_items():
    vectors, truth = clusters([150] * 4, noise=0.25, seed=1)
    result = learned(vectors, reveal(truth, 2), {"pseudo_labels": "threshold"})
    unseen = clusters([200] * 4, noise=0.25, seed=9)
    assert 1 - accuracy(result.head, *unseen) < (1 - accuracy(result.supervised, *unseen)) / 2


def test_a_boundary_that_the_labels_put_off_centre_moves_towards_even_classes():
    angles = np.linspace(0, 1.5, 300)
    scatter = np.random.default_rng(0).normal(0, 0.02, (300, WIDTH - 2))
    vectors = unit(np.c_[np.cos(angles), np.sin(angles), scatter])
    labels = np.full(300, -1)
    labels[[20, 40, 160, 180]] = 0, 0, 1, 1
    result = learned(vectors, labels)
    assert np.mean(result.supervised.predict(vectors) == 0) == pytest.approx(1 / 3, abs=0.02)
    assert 0.37 < np.mean(result.head.predict(vectors) == 0) <= 0.5


def test_a_class_that_the_labels_show_to_be_rare_gains_from_pseudo_labels():
    vectors, truth = clusters([600, 20], noise=0.25, seed=4)
    result = learned(vectors, np.where(truth, reveal(truth, 2), reveal(truth, 30)))
    rare = clusters([0, 300], noise=0.25, seed=9)
    assert accuracy(result.head, *rare) > accuracy(result.supervised, *rare) + 0.08


def test_the_graph_is_used_when_held_out_labels_agree_with_it():
    vectors, truth = clusters([100] * 3, noise=0.3)
    summary = learned(vectors, reveal(truth, 15)).summary
    assert (summary.calibration, summary.winner) == ("out_of_fold", "pseudo_labels")


def test_held_out_labels_bring_confidence_down_where_classes_overlap():
    result = learned(*clusters([40] * 3, noise=1, seed=2))
    unseen, truth = clusters([300] * 3, noise=1, seed=9)
    expected = accuracy(result.head, unseen, truth)
    assert confidence(result.head, unseen).mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("share_right", [0.6, 0.9])
def test_confidence_follows_the_validation_labels(share_right):
    vectors, truth = clusters([50] * 3, noise=0.1)
    held, answers = clusters([100] * 3, noise=0.1, seed=1)
    answers = np.where(np.arange(300) % 10 < 10 * share_right, answers, (answers + 1) % 3)
    result = learned(vectors, reveal(truth, 3), validation=(held, answers))
    assert confidence(result.head, held).mean() == pytest.approx(share_right, abs=0.03)


def test_validation_labels_lower_the_threshold_as_far_as_precision_allows():
    vectors, truth = clusters([100] * 3, noise=0.4)
    held, answers = clusters([200] * 3, noise=0.4, seed=1)
    result = learned(vectors, reveal(truth, 5), validation=(held, answers))
    fresh, right = clusters([3000] * 3, noise=0.4, seed=2)
    top = result.head.predict(fresh)
    accepted = confidence(result.head, fresh) >= result.thresholds[top]
    assert 0.95 <= np.mean(top[accepted] == right[accepted]) < 0.98
    assert result.thresholds.min() < 0.9
