"""What keeps a refit quick in a large pool."""

import numpy as np
import pytest

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads import pseudo_labels
from fewlabel_models.heads.linear import Examples


@pytest.mark.parametrize("seed", range(3))
def test_thinning_spares_small_classes_and_keeps_each_classs_weight(monkeypatch, seed):
    random = np.random.default_rng(seed)
    labels = random.choice([-1, 0, 2, 3], 20_000, p=[0.1, 0.7, 0.195, 0.005])
    pool = Pool(np.c_[labels, np.arange(len(labels))], None, 2)
    pseudo = pseudo_labels.PseudoLabels(labels, random.uniform(0.1, 1, len(labels)))
    genuine = Examples(np.zeros((9, 2)), np.zeros(9, int), np.ones(9))
    some = pseudo.examples(pool, genuine, 0.5, 4)
    monkeypatch.setattr(pseudo_labels, "_MOST", len(labels))
    every = pseudo.examples(pool, genuine, 0.5, 4)
    assert 3990 < len(np.unique(some.vectors[:, 1])) <= 4000 < len(every.labels)
    assert (some.vectors[:, 0] == some.labels).all()
    assert np.sum(some.labels == 3) == np.sum(labels == 3)
    totals = (np.bincount(each.labels, each.weights) for each in (some, every))
    assert next(totals) == pytest.approx(next(totals), rel=1e-4)


def test_a_pool_remembers_only_the_latest_result_for_each_subject():
    pool, runs = Pool(np.eye(2), None, 2), iter(range(9))
    asked = [("a", 1), ("b", 1), ("a", 1), ("a", 2), ("a", 1), ("b", 1)]
    assert [pool.remembered(*each, runs.__next__) for each in asked] == [0, 1, 0, 2, 3, 1]
