"""The answer "none of these" as a background of many clusters: head, file and queue."""

import numpy as np
import pytest
from scipy.special import softmax

from fewlabel_models.acquisition import Situation, select
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads import linear
from fewlabel_models.heads.learner import LearnSettings, learn
from fewlabel_models.heads.linear import LinearHead, fit_supervised
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.runtime.head_file import read_head, write_head
from fewlabel_models.runtime.sessions import open_session
from tests.clusters import WIDTH, clusters, evidence_of, pool_of, reveal


def random_head(classes, parts):
    weights = np.random.default_rng(0).normal(0, 5, (WIDTH + 1, classes + parts)).astype("f4")
    return LinearHead(weights[:-1], weights[-1], parts)


def test_none_is_the_sum_of_its_parts_and_cooling_keeps_every_decision():
    head, vectors = random_head(3, 5), clusters([200], noise=1)[0]
    columns = softmax(vectors @ head.weights + head.bias, axis=1)
    expected = np.c_[columns[:, :3], columns[:, 3:].sum(axis=1)]
    np.testing.assert_allclose(head.answers(vectors), expected, atol=1e-5)
    cooled = softmax(np.log(expected) / 3, axis=1)
    np.testing.assert_allclose(head.cooled(3).answers(vectors), cooled, atol=1e-5)


@pytest.mark.parametrize("classes", [1, 3])
def test_the_head_file_gives_none_in_onnxruntime_and_reads_back(tmp_path, classes):
    head, vectors = random_head(classes, 4).cooled(0.5), clusters([50], noise=1)[0]
    write_head(head, file := tmp_path / "head.onnx")
    outputs = open_session(file.read_bytes()).run(
        ["probabilities", "none"], {"embeddings": vectors}
    )
    np.testing.assert_allclose(np.hstack(outputs), head.answers(vectors), atol=1e-5)
    np.testing.assert_array_equal(read_head(file).answers(vectors), head.answers(vectors))


def test_a_background_that_surrounds_a_class_needs_its_parts(monkeypatch):
    """No one plane parts the class from clusters that lie on all sides of it."""
    around = np.r_[np.eye(WIDTH)[1:3], -np.eye(WIDTH)[1:3]]
    centres = np.eye(WIDTH)[0] + np.r_[np.zeros((1, WIDTH)), 0.25 * around]

    def accuracy():
        groups = np.tile([0, 0, 0, 0, 1, 2, 3, 4], 100)
        vectors = unit(centres[groups] + np.random.default_rng(0).normal(0, 0.02, (800, WIDTH)))
        head = fit_supervised(vectors[:64], groups[:64].clip(max=1), 1)
        return np.mean(head.predict(vectors) == groups.clip(max=1))

    with_parts = accuracy()
    monkeypatch.setattr(linear, "MAX_PARTS", 1)
    assert with_parts > 0.9 > accuracy() + 0.1


@pytest.mark.parametrize("head", ["logistic", "svm"])
def test_one_class_against_none_is_learned_and_pseudo_labeled(head):
    vectors, groups = clusters([60] * 8)
    labels = np.minimum(reveal(groups, 3), 1)
    result = learn(pool_of(vectors), evidence_of(labels, 1), LearnSettings(head=head), seed=0)
    unseen, truth = clusters([60] * 8, seed=1)
    found = Classified.of(result.head.answers(unseen), result.thresholds)
    assert np.mean(found.answer == truth.clip(max=1)) > 0.99
    assert set(truth[found.accepted]) == {0}
    assert result.summary.pseudo_labels_per_class == pytest.approx([57, 399], abs=5)


def test_none_answers_alone_make_no_classifier():
    vectors, groups = clusters([30] * 3)
    labels = np.where(reveal(groups, 3) >= 0, 2, -1)
    assert learn(pool_of(vectors), evidence_of(labels, 2), LearnSettings(), seed=0) is None


def test_a_lone_name_that_fits_the_background_is_dropped():
    vectors, groups = clusters([60] * 4)
    labels = np.minimum(reveal(groups, 4), 1)
    for axis, used in ((0, True), (1, False)):
        evidence = evidence_of(labels, 1, ["refunds"], np.eye(WIDTH)[[axis]])
        assert learn(pool_of(vectors), evidence, LearnSettings(), seed=0).summary.names_used == used


def test_the_queue_hunts_the_few_wanted_items():
    vectors, groups = clusters([40, 40] + [100] * 15, noise=0.25)
    pool, labels = pool_of(vectors), np.minimum(reveal(groups, 2), 2)
    head = learn(pool, evidence_of(labels, 2), LearnSettings(), seed=0).head
    situation = Situation(pool, labels, head, 2, labels < 0, np.zeros(len(labels), bool))
    picks = [pick.index for pick in select("herding", situation, 20, seed=0)]
    assert np.mean(groups[picks] < 2) >= 0.25  # They are 5% of the pool.
