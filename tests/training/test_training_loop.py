import itertools

import numpy as np
import pytest
import torch
from torch import nn

from fewlabel_models.atomic import PARTIAL
from fewlabel_models.errors import Conflict
from fewlabel_models.progress import SILENT
from fewlabel_training.loop import training_loop
from fewlabel_training.loop.checkpoints import run_folder
from fewlabel_training.loop.randomness import seeded_weights
from fewlabel_training.loop.training_loop import Budget, train


def fit(folder, budget, *, interrupt_at=None, learning_rate=0.05):
    with seeded_weights(0):
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))
    calls = itertools.count()

    def loss_of(random):
        rows = random.normal((16, 3))
        loss = (model(rows) - rows.sum(dim=1, keepdim=True)).square().mean()
        if next(calls) == interrupt_at:
            raise KeyboardInterrupt
        return loss

    folder.mkdir(exist_ok=True)
    shared = {"folder": folder, "seed": 0, "title": "", "progress": SILENT}
    return model, train(model, loss_of, learning_rate=learning_rate, budget=budget, **shared)


@pytest.fixture(autouse=True)
def _a_second_passes_at_every_look_at_the_clock(monkeypatch):
    monkeypatch.setattr(training_loop, "monotonic", itertools.count().__next__)


def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    unbroken, _ = fit(tmp_path / "a", Budget(steps=40))
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "b", Budget(steps=40), interrupt_at=25)
    resumed, run = fit(tmp_path / "b", Budget(steps=40))
    assert 0 < run.resumed_at_step <= 25
    assert (run.steps, run.stop_reason) == (40, "steps")
    assert run.last_loss < run.first_loss / 2
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_time_spent_before_an_interruption_counts_towards_the_budget(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, Budget(seconds=30), interrupt_at=15)
    _, run = fit(tmp_path, Budget(seconds=30))
    assert run.stop_reason == "minutes"
    assert run.resumed_at_step < run.steps <= 30 <= run.seconds <= 31


def test_each_step_draws_afresh_and_the_rate_warms_up_and_then_falls_to_nothing(tmp_path):
    model, weights, draws = nn.Linear(1, 1, bias=False), [], set()
    nn.init.zeros_(model.weight)

    def loss_of(random):
        weights.append(model.weight.item())
        draws.add(random.uniform([1]).item())
        return -model.weight.sum()  # Under a constant gradient, Adam moves by the learning rate.

    shared = {"folder": tmp_path, "seed": 0, "title": "", "progress": SILENT}
    train(model, loss_of, learning_rate=1e-3, budget=Budget(steps=100), **shared)
    assert len(draws) == 100
    np.testing.assert_allclose(np.diff(weights)[[0, 5, 50, 98]] / 1e-3, [0.1, 1, 0.5, 0], atol=0.01)


def test_a_runaway_learning_rate_is_stopped_and_named(tmp_path):
    with pytest.raises(Conflict, match=r"diverged.*below 1e\+06"):
        fit(tmp_path, Budget(steps=100), learning_rate=1e6)


def test_other_settings_start_afresh_and_only_old_runs_are_deleted(tmp_path):
    old = run_folder(tmp_path, "pool", 0)
    (tmp_path / "run-notes").mkdir()
    (old / f"{PARTIAL}1.safetensors").write_bytes(b"what a kill leaves of a save")
    assert run_folder(tmp_path, "pool", 0) == old
    assert not any(old.iterdir())
    new = run_folder(tmp_path, "pool", 1)
    assert set(tmp_path.iterdir()) == {new, tmp_path / "run-notes"}
