import math

import numpy as np
import pytest

from fewlabel_models.errors import Conflict
from fewlabel_training.loop.guards import (
    chance_warnings,
    check_collapse,
    check_divergence,
    effective_rank,
    spread,
)

INPUTS = np.random.default_rng(0).normal(size=(300, 32))


def test_opposite_points_on_five_axes_have_rank_five_and_full_spread():
    points = np.vstack([np.eye(8)[:5], -np.eye(8)[:5]])
    assert effective_rank(points) == pytest.approx(5)
    assert spread(points) == pytest.approx(1)


def test_full_collapse_is_refused():
    with pytest.raises(Conflict, match="collapsed"):
        check_collapse(np.ones((300, 32)), INPUTS)


def test_partial_collapse_is_a_warning_unless_the_inputs_are_as_flat():
    flat = INPUTS[:, :2] @ INPUTS[:2]
    assert "partly collapsed" in check_collapse(flat, INPUTS)[1][0]
    assert check_collapse(flat, flat)[1] == []
    assert check_collapse(INPUTS, INPUTS)[1] == []


def test_a_loss_left_at_chance_is_a_warning():
    assert "little was learned" in chance_warnings(5.5, math.log(255), steps=100)[0]
    assert chance_warnings(3.0, math.log(255), steps=100) == []


def test_divergence_takes_more_than_one_finite_spike():
    check_divergence([2.0, 1e6], first=3.0, step=9, learning_rate=0.1)
    for losses in ([2.0, math.nan], [1e4, 1e6]):
        with pytest.raises(Conflict, match=r"diverged at step 9.*below 0\.1"):
            check_divergence(losses, first=3.0, step=9, learning_rate=0.1)
