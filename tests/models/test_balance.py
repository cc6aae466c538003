import numpy as np
import pytest

from fewlabel_models.heads.balance import imbalance


@pytest.mark.parametrize("seed", range(5))
def test_a_sample_of_equal_classes_is_not_taken_for_imbalance(seed):
    assert imbalance(np.random.default_rng(seed).integers(50, size=200), 50) < 0.1


@pytest.mark.parametrize("counts", [[19, 1], [40, 12, 4, 1, 1]])
def test_clearly_unequal_classes_are(counts):
    assert imbalance(np.repeat(np.arange(len(counts)), counts)) == 1


def test_declared_classes_with_no_label_count_as_rare():
    labels = np.repeat([0, 1], 10)
    assert (imbalance(labels), imbalance(labels, 4), imbalance(labels[:0], 4)) == (0, 1, 0)
