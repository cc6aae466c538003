"""Scores against scikit-learn and SciPy, and intervals against their promised coverage."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from fewlabel_models.statistics.scores import paired_gain, score, wilson


def noisy(rng, count, shares=(0.6, 0.25, 0.1, 0.05)):
    truth = rng.choice(list("abcd"), count, p=shares)
    return truth, np.where(rng.random(count) < 0.75, truth, rng.choice(list("abcde"), count))


@pytest.mark.parametrize(("right", "count"), [(0, 5), (7, 10), (200, 200)])
def test_the_accuracy_interval_is_wilsons(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson(right, count) == pytest.approx(tuple(expected), abs=1e-6)


def test_figures_match_scikit_learn():
    truth, predicted = noisy(np.random.default_rng(0), 300)
    found = score(truth.tolist(), predicted.tolist(), np.full(300, 0.9))
    macro = metrics.f1_score(truth, predicted, labels=list("abcd"), average="macro")
    recall = metrics.recall_score(truth, predicted, labels=list("abcd"), average=None)
    assert found.accuracy == metrics.accuracy_score(truth, predicted)
    assert found.macro_f1 == pytest.approx(macro)
    assert [each.recall for each in found.per_class] == [*recall, None]
    assert found.calibration_error == pytest.approx(abs(0.9 - found.accuracy))
    assert found.majority_baseline == (truth == "a").mean()


def test_the_macro_f1_interval_covers_the_population_value():
    rng = np.random.default_rng(1)
    truth, predicted = noisy(rng, 200_000)
    population = metrics.f1_score(truth, predicted, labels=list("abcd"), average="macro")
    samples = (noisy(rng, 200) for _ in range(100))
    spans = [score(a.tolist(), b.tolist(), np.ones(200)).macro_f1_interval for a, b in samples]
    assert sum(low <= population <= high for low, high in spans) >= 90


def test_the_interval_of_a_paired_gain_covers_the_true_gain():
    rng, covered = np.random.default_rng(2), 0
    for _ in range(1000):
        skill = rng.random(80)
        _, (low, high) = paired_gain(skill + rng.normal(0, 0.1, 80) < 0.55, skill < 0.5)
        covered += low <= 0.05 <= high
    assert covered >= 935


def test_the_automated_share_is_the_longest_confident_run_that_is_95_percent_right():
    predicted = ["a"] * 57 + ["b"] * 43
    found = score(["a"] * 100, predicted, np.linspace(1, 0.01, 100)).automation
    assert (found.share, found.threshold, found.assured_share) == (0.6, pytest.approx(0.41), 0)
