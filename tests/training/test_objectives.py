import math

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

from fewlabel_training.objectives.consistency import disagreement
from fewlabel_training.objectives.contrastive import contrastive_loss
from fewlabel_training.objectives.masked import masked_squared_error, masked_word_loss
from fewlabel_training.objectives.rica import rica_loss
from fewlabel_training.objectives.vicreg import vicreg_loss


def draw(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def test_unrelated_items_give_the_closed_form_contrastive_loss():
    views = torch.eye(3)  # Each view has one identical partner and four orthogonal rivals.
    loss = contrastive_loss(views, views, temperature=0.5)
    assert loss.item() == pytest.approx(math.log(1 + 4 * math.exp(-2)), rel=1e-5)


@pytest.mark.parametrize("temperature", [0.05, 1.0])
def test_a_collapsed_encoder_scores_the_log_of_the_candidates(temperature):
    same = torch.ones(8, 4)
    loss = contrastive_loss(same, same, temperature=temperature)
    assert loss.item() == pytest.approx(math.log(15), rel=1e-5)


def test_the_contrastive_loss_matches_a_slow_loop():
    first, second = draw(5, 3), draw(5, 3, seed=1)
    views = [row / np.linalg.norm(row) for row in np.vstack([first, second])]
    terms = []
    for i, anchor in enumerate(views):
        total = sum(math.exp(anchor @ other / 0.3) for j, other in enumerate(views) if j != i)
        terms.append(math.log(total) - anchor @ views[(i + 5) % 10] / 0.3)
    assert contrastive_loss(first, second, temperature=0.3).item() == pytest.approx(np.mean(terms))


def test_vicreg_is_zero_for_equal_spread_out_uncorrelated_views():
    views = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert vicreg_loss(views, views).item() == 0


def test_vicreg_charges_each_fault_its_closed_form():
    corners = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    duplicated = corners[:, [0, 0]]  # Covariance 4/3, twice per view, over a width of 2.
    assert vicreg_loss(corners, corners + 2).item() == pytest.approx(25 * 4)
    assert vicreg_loss(0 * corners, 0 * corners).item() == pytest.approx(25 * 0.99)
    assert vicreg_loss(duplicated, duplicated).item() == pytest.approx(2 * (4 / 3) ** 2)


def test_only_hidden_values_count():
    predicted, target = torch.tensor([[1.0, 100, 3]]), torch.zeros(1, 3)
    hidden = torch.tensor([[True, False, True]])
    assert masked_squared_error(predicted, target, hidden).item() == 5
    assert masked_squared_error(predicted, target, hidden & False).item() == 0


def test_only_hidden_words_count():
    logits = torch.tensor([[0.5, 0.25, 0.125, 0.125]]).log()
    ids, hidden = torch.tensor([[0, 1, 2, -1]]), torch.tensor([[True, False, True, False]])
    assert masked_word_loss(logits, ids, hidden).item() == pytest.approx(math.log(4))


def test_orthonormal_filters_pay_only_for_sparsity_and_missing_ones_for_their_part():
    inputs = torch.tensor([[3.0, -4.0]])
    assert rica_loss(torch.eye(2), inputs, sparsity=0.1, epsilon=0).item() == pytest.approx(0.7)
    loss = rica_loss(torch.eye(2)[:1], inputs, sparsity=0.1, epsilon=16)
    assert loss.item() == pytest.approx(0.1 * 5 + 4**2 / 2)


def test_disagreement_is_the_squared_distance_between_predictions():
    first, second = torch.tensor([[0.9, 0.1]]).log(), torch.tensor([[0.6, 0.4]]).log()
    assert disagreement(first, second).item() == pytest.approx(2 * 0.3**2)
    assert disagreement(first, first + 7).item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, b: contrastive_loss(a, b, temperature=0.2),
        vicreg_loss,
        disagreement,
        lambda a, b: rica_loss(a, b, sparsity=0.1, epsilon=0.01),
        lambda a, b: masked_squared_error(a, b, draw(6, 4, seed=2) > 0),
        lambda a, b: masked_word_loss(a + b, torch.arange(12).view(6, 2) % 4, draw(6, 2) > 0),
    ],
    ids=["contrastive", "vicreg", "consistency", "rica", "masked values", "masked words"],
)
def test_gradients_match_finite_differences(loss):
    assert gradcheck(loss, (draw(6, 4).requires_grad_(), draw(6, 4, seed=1).requires_grad_()))
