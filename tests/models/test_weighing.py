"""Names, the adapter, pseudo-labels and encoders get the weight that the labels support."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from fewlabel_models.encoder_choice import Contender, Merit, choose
from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.heads import support
from fewlabel_models.heads.learner import LearnSettings, learn
from fewlabel_models.heads.merit import merit
from tests.clusters import WIDTH, clusters, evidence_of, pool_of, reveal

NAMES = ["cats", "dogs", "fish"]


def test_the_evidence_is_the_mean_gaussian_likelihood_over_the_grid():
    random = np.random.default_rng(0)
    vectors, targets = unit(random.normal(size=(9, 4))), random.normal(size=(9, 1))
    kernel = vectors @ vectors.T + 0.1
    likelihoods = [
        multivariate_normal(cov=share * kernel + (1 - share) * np.eye(9)).pdf(targets[:, 0])
        for share in support._EXPLAINED
    ]
    found = support.support(vectors, targets, 4, np.zeros((2, 9, 1))).evidence
    assert found == pytest.approx(np.log(np.mean(likelihoods) * (2 * np.pi) ** 4.5), abs=1e-4)


@pytest.mark.parametrize("helpful", [True, False])
def test_the_adapter_counts_only_if_it_follows_the_classes(helpful):
    (good, truth), bad = (
        clusters([60] * 3),
        np.random.default_rng(0).permutation(clusters([60] * 3)[0]),
    )
    vectors = unit(np.hstack([bad, good] if helpful else [good, bad]))
    pool, evidence = (
        Pool(vectors, graph(vectors, GRAPH_DEGREE), WIDTH),
        evidence_of(reveal(truth, 15), 3, width=2 * WIDTH),
    )
    share = learn(pool, evidence, LearnSettings(), seed=0).summary.adapter_share
    assert share > 0.6 if helpful else share < 0.1


def cutting_across(seed):
    """The class is the sign of one direction among many, and there are no clusters to speak of."""
    vectors = unit(np.random.default_rng(seed).normal(size=(600, WIDTH)))
    return vectors, (vectors[:, 0] > 0).astype(int)


def test_pseudo_labels_count_in_clusters_and_not_across_them():
    def weight(vectors, truth):
        evidence = evidence_of(reveal(truth, 4), truth.max() + 1)
        return learn(
            pool_of(vectors), evidence, LearnSettings(), seed=0
        ).summary.pseudo_label_weight

    assert (weight(*clusters([200] * 3)), weight(*cutting_across(0))) == (1, 0)


def test_a_few_labels_do_not_spoil_good_names():
    axes, scores = np.eye(WIDTH)[0] * np.array([[-1], [1]]), {True: [], False: []}
    for seed in range(5):
        (vectors, truth), (unseen, expected) = cutting_across(seed), cutting_across(9)
        for names in scores:
            evidence = evidence_of(reveal(truth, 6), 2, NAMES[:2], axes)
            head = learn(pool_of(vectors), evidence, LearnSettings(class_names=names), seed=0).head
            scores[names].append(np.mean(head.predict(unseen) == expected))
    assert np.mean(scores[True]) > max(0.85, np.mean(scores[False]) + 0.15)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("noises", "expected"), [((0.6, 0.2), 1), ((0.2, 0.6), 0), ((0.15, 0.15), 0)]
)
def test_the_encoder_that_separates_the_classes_wins_and_a_tie_goes_to_the_cheaper(
    noises, expected, seed
):
    contenders = []
    for at, noise in enumerate(noises):
        vectors, truth = clusters([100] * 3, noise, seed=2 * seed + at)
        found = merit(pool_of(vectors), evidence_of(reveal(truth, 6), 3), True)
        contenders.append(Contender(f"model {at}", 10 + 5 * at, True, found))
    assert choose(contenders, 0)[0] == expected


def led_by(points, size=14, per_class=10):
    merits = (Merit(False, 30, per_class, halves) for halves in (50, 50 + points))
    return [Contender("a", 10, True, next(merits)), Contender("b", size, True, next(merits))]


def test_a_lead_that_wavers_around_a_tie_changes_nothing():
    for incumbent in (0, 1):
        assert {choose(led_by(lead), incumbent)[0] for lead in (-3, 0, 3)} == {incumbent}
    assert [choose(led_by(5), 0)[0], choose(led_by(-5), 1)[0]] == [1, 0]


def test_a_much_costlier_encoder_must_lead_by_more():
    assert [choose(led_by(lead, size=56), 0)[0] for lead in (15, 17)] == [0, 1]


def test_before_any_label_the_encoder_that_reads_the_names_itself_is_chosen():
    borrower, reader = Contender("a", 1, False, Merit(True)), Contender("b", 4, True, Merit(True))
    assert choose([borrower, reader], 0)[0] == 1
    assert choose([borrower, Contender("b", 4, True, Merit(False))], 1)[0] == 0


@pytest.mark.parametrize(("names", "per_class", "expected"), [(45, 1, 1), (0, 1, 0), (45, 10, 0)])
def test_few_labels_unseat_a_costly_encoder_only_if_its_names_fail(names, per_class, expected):
    cheap, costly = (Merit(True, 6, per_class, halves, names) for halves in (18, 13))
    contenders = [Contender("a", 1, False, cheap), Contender("b", 4, True, costly)]
    assert choose(contenders, 1)[0] == expected
