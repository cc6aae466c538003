import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from fewlabel_models.acquisition import STRATEGIES, Situation, select
from fewlabel_models.answers import Answer
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.runtime.head_file import read_head, write_head
from fewlabel_models.runtime.predictions import predictions
from fewlabel_models.runtime.sessions import open_session
from fewlabel_models.statistics.promise import check_promise
from fewlabel_models.statistics.sample import sample_of
from fewlabel_models.statistics.scores import score
from fewlabel_models.tags import calibration, fitting
from fewlabel_models.tags.head import TagHead
from fewlabel_models.tags.learner import learn
from tests.clusters import WIDTH, evidence_of, pool_of

NAMES = ["cats", "dogs", "fish", "owls"]
PASS_THROUGH = TagHead(np.eye(4), np.zeros(4), np.full(4, 0.5))


def scene(count, seed=0, shares=(0.4, 0.3, 0.2, 0.1), noise=0.25):
    """Tag t adds axis t to an item."""
    random = np.random.default_rng(seed)
    truth = (random.random((count, 4)) < shares).astype(np.int8)
    vectors = (truth - np.array(shares)) @ np.eye(WIDTH)[:4] + noise * random.normal(
        size=(count, WIDTH)
    )
    return unit(vectors), truth


def learned(vectors, labels, name_vectors=None, validation=None):
    validation = validation or (vectors[:0], labels[:0])
    names = () if name_vectors is None else NAMES
    evidence = evidence_of(labels, 4, names, name_vectors, validation=validation)
    return learn(pool_of(vectors), evidence, LearnSettings(), seed=0)


def first(truth, count):
    return np.where(np.arange(len(truth))[:, None] < count, truth, -1)


def micro_f1(result, noise=0.25):
    vectors, truth = scene(2000, seed=99, noise=noise)
    return f1_score(truth, result.classify(vectors).chosen, average="micro", zero_division=0)


def test_without_names_each_tag_gets_the_logistic_regression_of_its_own_answers(monkeypatch):
    monkeypatch.setattr(fitting, "_OWN", np.full(3, 1e3, np.float32))  # A free bias.
    vectors, truth = scene(400, noise=0.5)
    asked = np.random.default_rng(1).random(truth.shape) < 0.7
    given = (truth * asked).astype("f4"), asked.astype("f4")
    weights, bias = fitting.fit_tags(
        vectors, *given, fitting.TagNames.blank(WIDTH, 4), np.full(WIDTH, 5)
    )
    for tag in range(4):
        rows = asked[:, tag]
        expected = (
            LogisticRegression(C=5).fit(vectors[rows], truth[rows, tag]).predict_proba(vectors)
        )
        np.testing.assert_allclose(
            expit(vectors @ weights + bias)[:, tag], expected[:, 1], atol=0.03
        )


def test_answers_from_before_a_tag_are_not_negatives_of_it():
    vectors, truth = scene(600)
    labels = first(truth, 300)
    labels[:260, 0] = -1
    unseen, expected = scene(1000, seed=1)
    given = learned(vectors, labels).classify(unseen).chosen[:, 0]
    assert f1_score(expected[:, 0], given) > 0.85


def test_good_names_help_and_wrong_ones_lose_their_weight():
    vectors, truth = scene(600)
    axes = np.eye(WIDTH)
    assert learned(vectors, first(truth, 0)) is None
    assert micro_f1(learned(vectors, first(truth, 0), axes[:4])) > 0.4
    good, none = (micro_f1(learned(vectors, first(truth, 12), each)) for each in (axes[:4], None))
    assert good > none + 0.05
    wrong, none = (
        micro_f1(learned(vectors, first(truth, 80), each)) for each in (axes[8:12], None)
    )
    assert wrong > none - 0.02


def test_probabilities_are_calibrated_and_accepted_answers_keep_the_target():
    precisions, gaps = [], []
    for seed in range(6):
        vectors, truth = scene(1000, seed, noise=0.22)
        result = learned(vectors, first(truth, 150), validation=scene(100, seed + 50, noise=0.22))
        unseen, expected = scene(3000, 99, noise=0.22)
        found = result.classify(unseen)
        assert found.accepted.mean() > 0.15
        assert found.chosen[found.accepted].any(axis=1).all()
        precisions.append(found.right(expected)[found.accepted].mean())
        gaps.append(found.certainty.mean() - found.right(expected).mean())
    assert np.mean(precisions) >= 0.95
    assert abs(np.mean(gaps)) < 0.04


def test_a_cut_is_where_a_slow_search_finds_the_best_expected_f1():
    chances = np.random.default_rng(0).beta(0.5, 2, (300, 1))

    def expected_f1(cut):
        return 2 * chances[chances >= cut].sum() / ((chances >= cut).sum() + chances.sum())

    assert expected_f1(calibration.best_cuts(chances)[0]) == pytest.approx(
        max(map(expected_f1, chances[:, 0]))
    )


def test_the_exported_graph_gives_what_the_head_does(tmp_path):
    vectors, truth = scene(200)
    head = learned(vectors, first(truth, 60)).head
    write_head(head, path := tmp_path / "head.onnx")
    probabilities, labels = open_session(path.read_bytes()).run(None, {"embeddings": vectors})
    found = read_head(path).classify(vectors, np.ones(1))
    np.testing.assert_allclose(probabilities, found.probabilities[:, :-1], atol=1e-5)
    np.testing.assert_allclose(
        found.certainty, head.classify(vectors, np.ones(1)).certainty, atol=1e-5
    )
    assert (labels == found.chosen).all()


def test_a_prediction_lists_its_tags_whatever_top_k_and_merged_tags_are_one():
    logits = np.array([[1.0, -9, 3, -9], [-9, -9, -9, -9]])
    both, neither = predictions(NAMES, PASS_THROUGH.classify(logits, np.zeros(1)), [False] * 2, 1)
    assert (both.labels, list(both.probabilities), both.accepted) == (
        ["fish", "cats"],
        ["fish"],
        True,
    )
    assert both.confidence == pytest.approx(expit(1) * expit(3), abs=1e-3)
    assert (neither.labels, neither.accepted) == ([], False)
    merged = PASS_THROUGH.classify(logits, np.zeros(1), merged=[0, 0, 1, 2])
    assert merged.labels(["pets", "fish", "owls"]) == [["fish", "pets"], []]


def sampled(count, seed):
    random = np.random.default_rng(seed)
    truth = random.random((count, 4)) < [0.4, 0.3, 0.2, 0.1]
    found = PASS_THROUGH.classify(3 * truth - 1.5 + random.normal(size=truth.shape), np.zeros(1))
    answers = [
        Answer.of([name for name, has in zip(NAMES, row, strict=True) if has]) for row in truth
    ]
    return truth, found, answers


def test_the_scores_are_scikit_learns_and_their_intervals_hold_the_truth():
    truth, found, answers = sampled(20_000, 0)
    true = {way: f1_score(truth, found.chosen, average=way) for way in ("micro", "macro")}
    held = []
    for seed in range(1, 41):
        truth, found, answers = sampled(120, seed)
        scores = score(sample_of(answers, found, NAMES), 0.95)
        assert scores.accuracy == pytest.approx((truth == found.chosen).all(axis=1).mean())
        for way, value in true.items():
            assert getattr(scores, f"{way}_f1") == pytest.approx(
                f1_score(truth, found.chosen, average=way)
            )
            low, high = getattr(scores, f"{way}_f1_interval")
            held.append(low <= value <= high)
    assert np.mean(held) >= 0.9


def test_a_claim_on_a_tag_that_nobody_was_asked_about_proves_nothing():
    found = PASS_THROUGH.classify(np.tile([9.0, 9, -9, -9], (200, 1)), np.zeros(1))
    older = Answer(frozenset(["cats"]), kind="tags", unasked=frozenset(["dogs"]))
    verdicts = [
        check_promise(sample_of([answer] * 200, found, NAMES), 0.95).verdict
        for answer in (Answer.of(["cats", "dogs"]), older, Answer.of(["cats"]))
    ]
    assert verdicts == ["holds", "unproven", "broken"]


def picked(strategy, vectors, labels, count, seed=0):
    everything, head = np.ones(len(labels), bool), learned(vectors, labels)
    situation = Situation(pool_of(vectors), labels, head and head.head, 4, everything, ~everything)
    return [each.index for each in select(strategy, situation, count, seed=seed)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_picks_distinct_unanswered_items(strategy):
    vectors, truth = scene(200)
    picks = picked(strategy, vectors, first(truth, 30), 20)
    assert (len(set(picks)), min(picks) >= 30) == (20, True)


def test_the_queue_finds_a_rare_tag_far_sooner_than_chance():
    found = 0
    for seed in range(3):
        vectors, truth = scene(1500, seed, shares=(0.4, 0.3, 0.3, 0.01), noise=0.12)
        labels = first(truth, 0)
        for _ in range(4):
            picks = picked("herding", vectors, labels, 15)
            labels[picks] = truth[picks]
        found += (labels[:, 3] > 0).sum()
    assert found >= 4 * 3 * 60 * 0.01
