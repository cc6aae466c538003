"""Thresholds and verdicts, on made-up heads whose true precision is known."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest

from fewlabel_models.heads.thresholds import choose_thresholds
from fewlabel_models.statistics.intervals import audit_weights
from fewlabel_models.statistics.promise import Outlook, check_promise
from tests.audits import sample_of


def head(random, count, bias=(0, 0)):
    """Its answers over two classes and "none", and the truth. A class errs by its `bias`."""
    top = random.integers(2, size=count)
    confidence = expit(np.abs(random.normal(2, 2, count)))
    answers = np.c_[np.eye(2)[top] * confidence[:, None], 1 - confidence]
    right = random.random(count) < expit(logit(confidence) + np.array(bias)[top])
    return answers, np.where(right, top, 2)


def true_figures(audits, seed, bias=(0, 0), target=0.95):
    random = np.random.default_rng(seed)
    answers, truth = head(random, 5000, bias)
    thresholds = choose_thresholds(answers[:1000], *head(random, audits, bias), target)
    top = answers.argmax(axis=1)
    accepted = answers.max(axis=1) >= thresholds[top]
    return np.mean(top[accepted] == truth[accepted]), accepted.mean(), thresholds


@pytest.mark.parametrize("target", [0.9, 0.95, 0.98])
@pytest.mark.parametrize("audits", [0, 30, 100, 1000])
def test_the_target_holds_on_new_data_however_few_the_audit_answers(audits, target):
    precision, coverage = np.array(
        [true_figures(audits, s, target=target)[:2] for s in range(20)]
    ).T
    assert target <= precision.mean() < 1 - (1 - target) / 4
    assert np.mean(precision < 1 - 2 * (1 - target)) <= 0.05
    assert coverage.mean() > 0.15


def test_audit_answers_correct_an_overconfident_head():
    precision = [
        np.mean([true_figures(audits, seed, (-1.5, -1.5))[0] for seed in range(10)])
        for audits in (0, 100, 400)
    ]
    assert precision[0] < 0.9
    assert min(precision[1:]) > 0.94


def test_a_class_that_is_measurably_worse_gets_a_stricter_threshold():
    precision, _, thresholds = true_figures(400, 0, (0, -2))
    assert precision >= 0.95
    assert logit(thresholds[1]) - logit(thresholds[0]) > 1


def test_a_head_that_is_often_wrong_when_certain_accepts_nothing():
    answers = np.tile([0.999, 0.001, 0], (200, 1))
    assert (choose_thresholds(answers, answers, np.arange(200) % 4 // 3, 0.95) > 1).all()


def audited(right, wrong, **more):
    truth = ["a"] * right + [None] * (wrong + 300) + ["a"] * 20
    return check_promise(sample_of(truth, ["a"] * (right + wrong) + [None] * 320), 0.95, **more)


@pytest.mark.parametrize(
    ("right", "wrong", "verdict"),
    [(0, 0, "unproven"), (71, 0, "unproven"), (72, 0, "holds"), (27, 73, "broken")],
)
def test_the_verdict_follows_the_exact_interval_and_ignores_the_easy_none(right, wrong, verdict):
    promise = audited(right, wrong)
    assert (promise.verdict, promise.overall.accepted) == (verdict, right + wrong)
    assert promise.overall.coverage == pytest.approx(right / (right + 20))
    assert promise.by_class[0].precision == promise.overall.precision
    if right:
        exact = binomtest(right, right + wrong).proportion_ci()
        assert promise.overall.precision_interval == pytest.approx(tuple(exact))


def test_skipped_items_are_mentioned_and_may_all_be_wrong():
    promise = audited(80, 0, skipped=np.arange(12) < 8)
    assert (promise.verdict, promise.skipped) == ("unproven", 12)
    assert promise.overall.precision_interval[0] == pytest.approx(
        binomtest(80, 88).proportion_ci()[0]
    )
    assert "Skipped audit items (12)" in promise.summary


def test_the_answers_needed_do_settle_it_and_a_short_reserve_is_named():
    every_other = np.arange(1000) % 2 == 1
    needed = audited(40, 0, outlook=Outlook(every_other, 0.5)).answers_needed
    assert audited(40 + needed // 2, 0).verdict == "holds"
    assert audited(40 + needed // 6, 0).verdict == "unproven"
    assert "reserve has too few" in audited(40, 0, outlook=Outlook(every_other[:9], 0.5)).summary
    assert "accepts nothing" in audited(0, 0, outlook=Outlook(every_other[:1], 0)).summary


def test_weights_keep_coverage_unbiased_and_its_interval_honest():
    """Missed members look like "none", so they are asked about a fifth as often."""
    random, estimates, held = np.random.default_rng(0), [], 0
    truth = np.array(["a"] * 200 + [None] * 600)
    answers = np.array(["a"] * 140 + [None] * 660)
    chances = np.where(np.arange(800) < 140, 0.5, 0.1)
    for _ in range(200):
        asked = random.random(800) < chances
        sample = sample_of(truth[asked], answers[asked], weights=audit_weights(chances[asked]))
        overall = check_promise(sample, 0.95).overall
        estimates.append(overall.coverage)
        held += overall.coverage_interval[0] <= 0.7 <= overall.coverage_interval[1]
    assert np.mean(estimates) == pytest.approx(0.7, abs=0.02)
    assert held >= 180
