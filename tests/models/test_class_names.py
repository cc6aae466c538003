import numpy as np
import pytest

from fewlabel_models.heads.class_names import meaningful, name_phrase
from fewlabel_models.heads.learner import LearnSettings, learn
from tests.clusters import WIDTH, clusters, evidence_of, pool_of, reveal

NAMES = ["billing", "shipping", "returns", "login", "warranty", "pricing"]
AXES = np.eye(WIDTH)[:6]
VECTORS, TRUTH = clusters([40] * 6)
POOL = pool_of(VECTORS)


def learned(per_class, names=NAMES, name_vectors=AXES, name_classes=None, **settings):
    evidence = evidence_of(reveal(TRUTH, per_class), 6, names, name_vectors, name_classes)
    return learn(POOL, evidence, LearnSettings(**settings), seed=0)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("card_lost", "card lost"), ("CardLost", "Card Lost"), ("iOS app", "iOS app"), ("_", "_")],
)
def test_names_become_phrases(name, phrase):
    assert name_phrase(name) == phrase


@pytest.mark.parametrize(
    "names",
    [["0", "1"], ["class_a", "class_b"], ["LABEL_0", "LABEL_1"], ["team 1", "team 2"], ["A", "-1"]],
)
def test_placeholders_are_not_meaningful(names):
    assert not meaningful(names).any()


def test_words_in_any_script_are_meaningful():
    assert meaningful(["spam", "not spam", "Rückgabe", "猫", "first class", "2fa"]).all()


def test_names_predict_before_the_first_label():
    result = learned(0)
    assert result.summary.names_used
    assert np.mean(result.head.predict(VECTORS) == TRUTH) > 0.98


def test_placeholder_names_give_no_model_before_the_first_label():
    assert learned(0, names=[f"class_{number}" for number in range(6)]) is None


def test_descriptions_stand_in_for_placeholder_names():
    name_vectors = np.vstack([AXES[::-1], AXES])
    result = learned(0, list("012345"), name_vectors, [*range(6), *range(6)])
    assert np.mean(result.head.predict(VECTORS) == TRUTH) > 0.98


def test_shuffled_names_change_nothing_once_labels_contradict_them():
    shuffled = learned(1, name_vectors=np.roll(AXES, 1, axis=0))
    assert not shuffled.summary.names_used
    np.testing.assert_array_equal(shuffled.head.weights, learned(1, class_names=False).head.weights)


def test_two_swapped_names_are_dropped_and_the_others_kept():
    result = learned(1, name_vectors=AXES[[1, 0, 2, 3, 4, 5]])
    assert result.summary.names_used
    assert np.mean(result.head.predict(VECTORS) == TRUTH) > 0.98


def test_words_unrelated_to_the_pool_give_no_model_before_the_first_label():
    assert learned(0, name_vectors=np.eye(WIDTH)[-6:]) is None
