import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import recall_score

from fewlabel_models.acquisition import Situation, select
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.learner import LearnSettings, learn
from fewlabel_models.heads.linear import Examples
from fewlabel_models.heads.pseudo_labels import PseudoLabels, by_threshold, protection_needed
from tests.clusters import clusters, evidence_of, pool_of, reveal


def learned(vectors, labels, class_count, validation=None, **settings):
    evidence = evidence_of(labels, class_count, validation=validation)
    return learn(pool_of(vectors), evidence, LearnSettings(**settings), seed=0)


def accuracy(head, vectors, truth):
    return np.mean(head.predict(vectors) == truth)


@pytest.mark.parametrize("labels", [[-1, -1, -1], [1, 1, -1]])
def test_there_is_no_model_until_two_classes_have_evidence(labels):
    assert learned(clusters([3])[0], np.array(labels), 2) is None


@pytest.mark.parametrize("head", ["logistic", "svm"])
def test_pseudo_labels_beat_labels_alone_on_unseen_items(head):
    vectors, truth = clusters([150] * 4, noise=0.3)
    result = learned(vectors, reveal(truth, 2), 4, head=head)
    unseen = clusters([200] * 4, noise=0.3, seed=1)
    assert accuracy(result.head, *unseen) > accuracy(result.supervised, *unseen) + 0.05
    assert result.summary.winner == "pseudo_labels"
    assert (result.pseudo_labels[reveal(truth, 2) >= 0] == -1).all()
    assert sum(result.summary.pseudo_labels_per_class) == np.sum(result.pseudo_labels >= 0)


@pytest.mark.parametrize("settings", [{"pseudo_labels": "off"}, {"max_rounds": 0}])
def test_without_pseudo_labels_the_head_is_about_the_supervised_one(settings):
    vectors, truth = clusters([50] * 3, noise=0.5)
    result = learned(vectors, reveal(truth, 3), 3, **settings)
    assert np.mean(result.head.predict(vectors) == result.supervised.predict(vectors)) > 0.9
    assert (result.pseudo_labels == -1).all()
    assert result.summary.winner == "labels_only"


def test_the_threshold_rule_accepts_exactly_the_confident_unlabeled_items():
    vectors, truth = clusters([50] * 3, noise=0.4)
    labels = reveal(truth, 3)
    head = learned(vectors, labels, 3).supervised
    expected = [
        row.argmax() if label < 0 and row.max() >= 0.8 else -1
        for row, label in zip(head.probabilities(vectors), labels, strict=True)
    ]
    assert set(expected) == {-1, 0, 1, 2}
    assert by_threshold(pool_of(vectors), labels, head, 0.8).labels.tolist() == expected


def test_threshold_self_training_reports_when_nothing_passes():
    vectors, truth = clusters([50] * 3, noise=0.5)
    strict = learned(vectors, reveal(truth, 2), 3, pseudo_labels="threshold", threshold=1)
    lenient = learned(vectors, reveal(truth, 2), 3, pseudo_labels="threshold", threshold=0.7)
    assert (strict.summary.stop_reason, strict.summary.rounds) == ("none_accepted", 0)
    assert lenient.summary.rounds > 0
    assert lenient.thresholds.tolist() == [0.7] * 3


@pytest.mark.parametrize("seed", range(3))
def test_pseudo_labels_neither_erase_nor_inflate_a_rare_class(seed):
    vectors, truth = clusters([990, 10], seed=seed)
    result = learned(vectors, reveal(truth, 3), 2)
    unseen, unseen_truth = clusters([990, 100], seed=9)
    assert recall_score(unseen_truth, result.head.predict(unseen), average=None).min() > 0.95


@pytest.mark.parametrize(("level", "expected"), [(0, [0.2, 0.6, 0.2]), (1, [0.125, 0.375, 0.5])])
def test_pseudo_labels_keep_their_class_sizes_unless_protected(level, expected):
    vectors, truth = clusters([4])
    pseudo = PseudoLabels(np.array([-1, 0, 0, 1]), np.array([1, 0.3, 0.9, 0.3]))
    examples = pseudo.examples(
        pool_of(vectors), Examples.balanced(vectors[:1], truth[:1], 2), level, 2
    )
    np.testing.assert_allclose(examples.weights, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("counts", "level"), [([5, 5], 0), ([30, 2], 1), ([0, 0], 1), ([1, 2], 0.5)]
)
def test_rare_and_barely_labeled_classes_are_protected(counts, level):
    assert protection_needed(np.r_[-1, np.repeat([0, 1], counts)], 2) == level


def across_the_clusters(seed):
    """Classes split every cluster by one faint direction, so neighbours say little about them."""
    vectors, _ = clusters([150] * 4, seed=seed)
    vectors[:, -1] = np.where(vectors[:, -1] > 0, 0.06, -0.06)
    return unit(vectors), (vectors[:, -1] > 0).astype(int)


def test_the_graph_is_not_used_when_held_out_labels_disagree_with_it():
    vectors, truth = across_the_clusters(0)
    result = learned(vectors, np.where(np.arange(600) % 4, -1, truth), 2)
    assert result.summary.stop_reason == "graph_disagrees"
    assert accuracy(result.head, *across_the_clusters(1)) > 0.95


def test_the_labels_only_head_wins_when_validation_prefers_it():
    vectors, truth = clusters([100] * 3, noise=0.4)
    labels = reveal(truth, 2)
    held = clusters([50] * 3, noise=0.4, seed=1)[0]
    validation = held, learned(vectors, labels, 3).supervised.predict(held)
    result = learned(vectors, labels, 3, validation)
    assert result.summary.winner == "labels_only"
    assert (result.pseudo_labels == -1).all()


@pytest.mark.parametrize(
    ("per_class", "validated", "source", "tolerance"),
    [(5, 50, "validation", 0.04), (25, 0, "out_of_fold", 0.08), (3, 2, "none", 0.15)],
)
def test_confidence_is_near_accuracy_and_says_where_it_comes_from(
    per_class, validated, source, tolerance
):
    vectors, truth = clusters([150] * 4, noise=0.4)
    validation = clusters([validated] * 4, noise=0.4, seed=1)
    result = learned(vectors, reveal(truth, per_class), 4, validation)
    unseen = clusters([500] * 4, noise=0.4, seed=2)
    confidence = result.head.probabilities(unseen[0]).max(axis=1).mean()
    assert result.summary.calibration == source
    assert confidence == pytest.approx(accuracy(result.head, *unseen), abs=tolerance)


@pytest.mark.parametrize("sizes", [[1, 1], [2, 1], [5, 5], [40, 5, 1], [8] * 6])
@pytest.mark.parametrize("per_class", [1, 50])
def test_tiny_and_fully_labeled_pools_are_learned(sizes, per_class):
    vectors, truth = clusters(sizes, noise=0.1)
    result = learned(vectors, reveal(truth, per_class), len(sizes))
    assert accuracy(result.head, vectors, truth) == 1


def test_identical_items_with_opposing_labels_give_even_odds():
    vectors = np.repeat(clusters([1])[0], 2, axis=0)
    result = learned(vectors, np.array([0, 1]), 2)
    np.testing.assert_allclose(result.head.probabilities(vectors), 0.5, atol=0.01)


def test_learning_is_repeatable():
    vectors, truth = clusters([60] * 3, noise=0.4)
    first, second = (learned(vectors, reveal(truth, 10), 3) for _ in range(2))
    np.testing.assert_array_equal(first.head.weights, second.head.weights)


def test_fifty_chosen_labels_read_digits_whose_classes_were_never_declared():
    pixels, digits = load_digits(return_X_y=True)
    vectors = unit(unit(pixels) - unit(pixels).mean(axis=0))
    held = np.arange(len(digits)) % 4 == 0
    pool, truth = pool_of(vectors[~held]), digits[~held]
    labels, classes, head = np.full(len(truth), -1), [], None
    for _ in range(5):
        situation = Situation(pool, labels, head, len(classes), labels < 0, labels < -1)
        for pick in select("herding", situation, 10, seed=0):
            classes = list(dict.fromkeys([*classes, truth[pick.index]]))
            labels[pick.index] = classes.index(truth[pick.index])
        head = learn(
            pool,
            evidence_of(labels, len(classes), width=pool.vectors.shape[1]),
            LearnSettings(),
            seed=0,
        ).head
    assert np.mean(np.array(classes)[head.predict(vectors[held])] == digits[held]) > 0.92
