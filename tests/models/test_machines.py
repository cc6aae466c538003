"""Machines' labels on made-up clusters, where each source's true habits are known."""

from dataclasses import replace

import numpy as np
import pytest

from fewlabel_models.geometry.groups import groups_of
from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.machines.reliability import reliability
from fewlabel_models.machines.vouching import learn_with_machines
from fewlabel_models.methods import METHODS

COUNT, SIZE = 6, 900
RANDOM = np.random.default_rng


def pool_of(members, noise):
    vectors = unit(
        members @ RANDOM(0).normal(size=(COUNT, 40)) + RANDOM(1).normal(0, noise, (SIZE, 40))
    )
    return Pool(vectors, graph(vectors, GRAPH_DEGREE), 40)


def fitted(kind, pool, truth, people, **machines):
    def first(labels, count):
        return np.where((np.arange(SIZE) < count).reshape(-1, *[1] * (truth.ndim - 1)), labels, -1)

    none = pool.vectors[:0]
    evidence = Evidence(
        COUNT, first(truth, people), [], none, np.zeros(0, int), none, truth[:0], none, 0.95
    )
    evidence = replace(evidence, machines={name: first(e, 400) for name, e in machines.items()})
    learned = learn_with_machines(METHODS[kind], pool, evidence, LearnSettings(), seed=0)
    return learned.classify(pool.vectors).right(truth)[400:].mean(), learned.summary.sources


def test_reliability_by_class_is_the_share_that_people_confirm():
    truth = RANDOM(0).integers(4, size=4000)
    said = np.where((truth == 1) & (RANDOM(1).random(4000) < 0.5), 0, truth)
    found = reliability(said, np.eye(4)[truth], np.eye(4)[truth], sound=True)
    counted = [np.mean(truth[said == each] == each) for each in range(4)]
    assert np.diag(found.truths) == pytest.approx(counted, abs=0.01)


@pytest.mark.parametrize("people", [0, 12])
def test_a_noisy_teacher_is_outdone_and_a_guesser_is_ignored(people):
    truth = np.arange(SIZE) % COUNT
    pool, guess = pool_of(np.eye(COUNT)[truth], 1.6), RANDOM(2).integers(COUNT, size=SIZE)
    noisy = np.where(RANDOM(3).random(SIZE) < 0.7, truth, guess)
    accuracy, trust = fitted("class", pool, truth, people, noisy=noisy, guess=guess[::-1])
    assert accuracy > np.mean(noisy == truth) + 0.05
    assert (trust["noisy"].used > 250, trust["guess"].used) == (True, 0)
    if people:
        alone, _ = fitted("class", pool, truth, people)
        assert accuracy > alone == fitted("class", pool, truth, people, guess=guess)[0]


def test_tags_learn_from_a_machine_too():
    truth = (RANDOM(4).random((SIZE, COUNT)) < 0.3).astype(np.int8)
    pool, noisy = pool_of(truth, 1), truth ^ (RANDOM(5).random(truth.shape) < 0.05)
    accuracy, trust = fitted("tags", pool, truth, 12, noisy=noisy)
    assert accuracy > fitted("tags", pool, truth, 12)[0] + 0.2
    assert len(trust["noisy"].precision) == COUNT


def test_groups_are_the_clusters_however_many_there_are():
    truth = np.arange(SIZE) % COUNT
    found = groups_of(pool_of(np.eye(COUNT)[truth], 0.7))
    assert sorted(np.concatenate(found)) == list(range(SIZE))
    assert [len(set(truth[each])) for each in found] == [1] * COUNT
