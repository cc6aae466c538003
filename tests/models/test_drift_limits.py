"""Shifts in a head's answers alone, with inputs that lie just where the reference's do."""

import numpy as np
import pytest

from fewlabel_models.drift.reference import Reference
from fewlabel_models.drift.statistics import drift_tests
from fewlabel_models.drift.territory import Territory
from fewlabel_models.runtime.classified import Classified
from tests.clusters import WIDTH, clusters


@pytest.mark.parametrize(
    ("first_class_share", "fall", "expected"),
    [(0.5, 0, set()), (0.6, 0, set()), (0.8, 0, {"class_mix"}), (0.5, 0.1, {"confidence"})],
)
def test_a_test_fires_for_its_own_shift_and_not_for_a_trifle(first_class_share, fall, expected):
    pool, held_out = (clusters([1000], seed=seed)[0] for seed in (0, 1))
    territory = Territory.fit(
        pool, labeled=np.zeros(1000, bool), newcomers=pool[:0], held_out=held_out, base_width=WIDTH
    )
    located, usual = territory.locate(held_out), np.linspace(0.7, 1, 1000)

    def found(top, confidence):
        probabilities = np.eye(3)[top] * confidence[:, None]
        return Classified.of(probabilities, np.full(2, 0.9), located)

    typical = found(np.arange(1000) % 2, usual)
    reference = Reference.of(territory, typical.probabilities[:, :2], typical)
    top = (np.arange(1000) >= 1000 * first_class_share).astype(int)
    scores = reference.scores(found(top, usual - fall), np.random.default_rng(0))
    tests = drift_tests(scores, reference, {territory.key: territory.spots})
    assert {test.name for test in tests if test.fired} == expected
