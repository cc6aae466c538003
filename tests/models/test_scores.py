"""Scores against scikit-learn and SciPy, and intervals against their promised coverage."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from fewlabel_models.statistics.intervals import clopper_pearson, paired_gain, wilson
from fewlabel_models.statistics.scores import score
from tests.audits import sample_of


def noisy(rng, count, shares=(0.6, 0.25, 0.1, 0.05)):
    truth = rng.choice(list("abcd"), count, p=shares)
    return truth, np.where(rng.random(count) < 0.75, truth, rng.choice(list("abcde"), count))


@pytest.mark.parametrize(("right", "count"), [(0, 5), (7, 10), (200, 200)])
def test_the_intervals_are_wilsons_and_clopper_and_pearsons(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson(right, count) == pytest.approx(tuple(expected), abs=1e-6)
    exact = binomtest(right, count).proportion_ci(method="exact")
    assert clopper_pearson(right, count) == pytest.approx(tuple(exact), abs=1e-6)


def test_figures_match_scikit_learn():
    truth, predicted = noisy(np.random.default_rng(0), 300)
    found = score(sample_of(truth, predicted, 0.9), 0.95)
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
    spans = [score(sample_of(a, b), 0.95).macro_f1_interval for a, b in samples]
    assert sum(low <= population <= high for low, high in spans) >= 90


def test_the_interval_of_a_paired_gain_covers_the_true_gain():
    rng, covered = np.random.default_rng(2), 0
    for _ in range(1000):
        skill = rng.random(80)
        _, (low, high) = paired_gain(
            skill + rng.normal(0, 0.1, 80) < 0.55, skill < 0.5, np.ones(80)
        )
        covered += low <= 0.05 <= high
    assert covered >= 935


def test_the_automated_share_is_the_longest_confident_run_that_is_95_percent_right():
    predicted = ["a"] * 57 + ["b"] * 43
    found = score(sample_of(["a"] * 100, predicted, np.linspace(1, 0.01, 100)), 0.95).automation
    assert (found.share, found.threshold, found.assured_share) == (0.6, pytest.approx(0.41), 0)


def test_none_and_weights_count_as_in_scikit_learn():
    rng = np.random.default_rng(3)
    (truth, predicted), weights = noisy(rng, 300), rng.uniform(1, 5, 300)
    answers = [[None if name == "a" else name for name in each] for each in (truth, predicted)]
    found = score(sample_of(*answers, weights=weights), 0.95)
    given = {"y_true": truth, "y_pred": predicted, "sample_weight": weights}
    assert found.accuracy == pytest.approx(metrics.accuracy_score(**given))
    macro = metrics.f1_score(**given, labels=list("abcd"), average="macro")
    assert found.macro_f1 == pytest.approx(macro)
    recall = metrics.recall_score(**given, labels=["a"], average="macro")
    assert (found.per_class[-1].name, found.per_class[-1].recall) == (None, pytest.approx(recall))


def test_a_right_none_automates_nothing():
    answers = ["a"] * 10 + [None] * 90
    assert score(sample_of(answers, answers), 0.95).automation.share == pytest.approx(0.1)
