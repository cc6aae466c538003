import numpy as np
import pytest
from scipy.special import softmax

from fewlabel_models.heads.calibration import (
    fit_temperature,
    match_temperature,
    out_of_fold,
)
from tests.clusters import clusters


@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_the_temperature_that_drew_the_labels_is_recovered(temperature):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 5))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.08)


def test_labels_of_a_class_that_the_head_never_saw_lower_its_confidence():
    logits = np.tile([4.0, 0, -1e4], (1000, 1))
    temperature = fit_temperature(logits, np.repeat([0, 2], [800, 200]))
    assert softmax(logits[0] / temperature)[0] == pytest.approx(0.8, abs=0.01)


def test_a_small_flawless_sample_does_not_claim_certainty():
    logits = np.tile([1.0, 0], (18, 1))
    temperature = fit_temperature(logits, np.zeros(18, int))
    assert softmax(logits[0] / temperature)[0] == pytest.approx(19 / 20, abs=0.005)


def test_matching_an_accuracy_gives_the_closed_form_temperature():
    assert match_temperature(np.array([[3.0, 0]]), 0.9) == pytest.approx(3 / np.log(9), rel=0.01)


def test_out_of_fold_probabilities_expose_a_wrong_label():
    vectors, labels = clusters([20, 20, 20])
    labels[3] = 2
    predicted = out_of_fold(vectors, labels, 3).answer
    assert np.flatnonzero(predicted != labels).tolist() == [3]


@pytest.mark.parametrize("sizes", [[1], [1, 1], [3], [2, 1, 1]])
def test_out_of_fold_copes_with_a_handful_of_labels(sizes):
    probabilities = out_of_fold(*clusters(sizes), 3).probabilities
    np.testing.assert_allclose(probabilities.sum(axis=1), np.ones(sum(sizes)), rtol=1e-5)
