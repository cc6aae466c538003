import numpy as np
import pytest
import torch
from scipy.linalg import fractional_matrix_power
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from torch.nn import functional

from fewlabel_training.loop.randomness import seeded_weights
from fewlabel_training.networks.whitening import RIDGE, PatchFilters, Standardize, Whitening


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return torch.tensor(rng.normal(size=(500, 5)) @ rng.normal(size=(5, 5)) + 3).float()


def test_zca_is_the_inverse_root_of_the_covariance(rows):
    covariance = np.cov(rows.T, bias=True)
    ridged = covariance + RIDGE * np.trace(covariance) / 5 * np.eye(5)
    expected = (rows - rows.mean(0)).numpy() @ fractional_matrix_power(ridged, -0.5)
    np.testing.assert_allclose(Whitening(rows, "zca")(rows), expected, atol=1e-4)


def test_pca_keeps_the_axes_that_scikit_learn_keeps(rows):
    rows = torch.cat([rows, rows[:, :2] + rows[:, 2:4]], dim=1)
    ours, theirs = Whitening(rows, "pca")(rows), PCA(0.99, whiten=True).fit_transform(rows)
    assert ours.shape == theirs.shape
    assert ours.shape[1] <= 5
    np.testing.assert_allclose(np.abs(ours.T.numpy() @ theirs / 500), np.eye(len(ours.T)), atol=0.1)


def test_ordinary_columns_are_standardised_whatever_their_units(rows):
    scaled = rows * torch.tensor([1e-6, 1e-2, 1, 1e3, 1e9])
    expected = StandardScaler().fit_transform(rows)
    np.testing.assert_allclose(Standardize(scaled)(scaled), expected, atol=0.03)


def test_one_stray_reading_neither_flattens_its_column_nor_swamps_its_row(rows):
    rows[0, 0] = -1e9
    standardised = Standardize(rows)(rows)
    assert standardised[1:, 0].std() == pytest.approx(1, abs=0.05)
    assert standardised[0, 0] == -8


def test_a_rare_flag_survives_and_a_constant_column_may_start_to_vary(rows):
    rows[:, 0], rows[:, 1], rows[7, 0] = 0, 5, 1
    standardize = Standardize(rows)
    assert standardize(rows)[7, 0] == pytest.approx(7)
    assert standardize(rows + 1)[0, 1] == pytest.approx(1 / 5)


@pytest.mark.parametrize("method", ["none", "mean", "standard", "pca", "zca"])
def test_folded_filters_equal_whitening_each_patch_and_then_filtering(method):
    images = torch.rand(20, 3, 7, 9, generator=torch.Generator().manual_seed(0))
    filters = PatchFilters(images, method, size=3, filters=4)
    slow = filters.linear(filters.whitening(functional.unfold(images, 3).mT)).mT
    torch.testing.assert_close(filters(images).flatten(2), slow, atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["standard", "zca"])
def test_whitened_filters_answer_alike_to_faint_images_and_to_strong_ones(method):
    images = torch.rand(20, 1, 7, 9, generator=torch.Generator().manual_seed(0))
    answers = []
    for version in (images, 0.4 + 0.1 * images):
        with seeded_weights(0):
            answers.append(PatchFilters(version, method, size=3, filters=4)(version))
    torch.testing.assert_close(*answers, atol=0.01, rtol=0)
