"""The drift reference of projects that have few reserved items, or none."""

import numpy as np
import pytest

from fewlabel_learning.fitting.drift_reference import fit_reference
from fewlabel_models.drift.statistics import drift_tests
from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.learner import LearnSettings, learn
from tests.clusters import classified

CENTRES = unit(np.random.default_rng(0).standard_normal((4, 200)))


def draw(labels, seed):
    return unit(CENTRES[labels] + np.random.default_rng(seed).normal(0, 0.1, (len(labels), 200)))


@pytest.mark.parametrize(
    ("size", "labeled", "reserved"),
    [(24, 4, 0), (60, 60, 0), (150, 9, 15), (400, 40, 0), (900, 900, 0)],
)
def test_ordinary_traffic_is_quiet_and_another_class_unfamiliar(size, labeled, reserved):
    truth = np.arange(size) % 3
    vectors, labels = draw(truth, 1), np.where(np.arange(size) < labeled, truth, -1)
    pool = Pool(vectors, graph(vectors, GRAPH_DEGREE), 200)
    evidence = Evidence(
        3, labels, [], vectors[:0], truth[:0], vectors[:0], truth[:0], vectors[:0], 0.95
    )
    learned = learn(pool, evidence, LearnSettings(), seed=0)
    held_out, captured = draw(truth[:reserved], 2), np.zeros(size, bool)
    reference = fit_reference(pool, labels, learned, held_out, captured=captured)

    territory, traffic = reference.territory, draw(np.arange(500) % 3, 3)
    found = classified(learned.head, territory, traffic)
    scores = reference.scores(found, np.random.default_rng(0))
    tests = drift_tests(scores, reference, {territory.key: territory.spots})
    assert not [test for test in tests if test.fired or not np.isfinite(test.value)]
    assert territory.locate(draw(np.full(100, 3), 4)).unfamiliar.mean() > 0.9
