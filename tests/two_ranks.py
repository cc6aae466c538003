"""What each of two gloo ranks does for test_ranks.py: `python -m tests.two_ranks RANK FOLDER`."""

import itertools
import sys
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import distributed, nn

from fewlabel_models.progress import SILENT
from fewlabel_training.cluster.ranks import Group
from fewlabel_training.loop import training_loop
from fewlabel_training.loop.randomness import Randomness, seeded_weights
from fewlabel_training.loop.training_loop import Budget, train


@contextmanager
def double_precision():
    """So that rounding hides no fault."""
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@double_precision()
def one_step(objective, batch, ranks):
    """The loss, every gradient, and the buffers, which hold the batch norms' running statistics."""
    objective, batch = objective.double(), batch.double() if batch.is_floating_point() else batch
    with ranks.joined_statistics(objective):
        loss = objective.loss(batch, Randomness(0), ranks)
        loss.backward()
    ranks.average_gradients(list(objective.parameters()))
    gradients = {name: each.grad for name, each in objective.named_parameters()}
    return {"loss": loss.detach(), **gradients, **dict(objective.named_buffers())}


@double_precision()
def fit(folder, budget, ranks, *, interrupt_at=None):
    with seeded_weights(0):
        model = nn.Sequential(nn.Linear(3, 8, bias=False), nn.BatchNorm1d(8), nn.Linear(8, 1))
    calls = itertools.count()

    def loss_of(random):
        if next(calls) == interrupt_at:
            raise InterruptedError
        rows = random.normal((15, 3))
        return (ranks.share(model, rows) - rows.sum(dim=1, keepdim=True)).square().mean()

    shared = {"folder": folder, "seed": 0, "title": "", "progress": SILENT, "ranks": ranks}
    run = train(model, loss_of, learning_rate=0.05, budget=budget, **shared)
    return {"weights": model.state_dict(), "run": run.model_dump()}


def main(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    ranks = Group(torch.device("cpu"))
    cases = torch.load(folder / "cases.pt", weights_only=False)
    found = {name: one_step(*case, ranks) for name, case in cases.items()}

    training_loop.monotonic = itertools.count(step=1 + 4 * rank).__next__  # The clocks disagree.
    found["timed"] = fit(folder / "timed", Budget(seconds=20), ranks)
    try:
        fit(folder / "resumed", Budget(steps=30), ranks, interrupt_at=25)
    except InterruptedError:
        found["resumed"] = fit(folder / "resumed", Budget(steps=30), ranks)
    found["everywhere"] = [ranks.everywhere(True), ranks.everywhere(rank == 0)]
    torch.save(found, folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
