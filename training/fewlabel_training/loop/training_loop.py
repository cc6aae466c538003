"""The one loop for pretraining, fine-tuning and distilling: budget, schedule, checkpoints."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import BudgetSettings
from fewlabel_models.progress import Progress
from fewlabel_training.cluster.ranks import ALONE, Ranks
from fewlabel_training.loop.checkpoints import Checkpoint, Position
from fewlabel_training.loop.guards import check_divergence
from fewlabel_training.loop.randomness import Randomness

_CHECKPOINT_SECONDS = 10.0
_WARM_UP = 0.05
_RECENT_STEPS = 20


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. Only a limit in steps repeats exactly."""

    steps: float = math.inf
    seconds: float = math.inf

    @classmethod
    def of(cls, settings: BudgetSettings, default_steps: int) -> "Budget":
        if settings.minutes:
            return cls(settings.steps or math.inf, settings.minutes * 60)
        return cls(settings.steps or default_steps)

    def spent(self, position: Position) -> float:
        """From 0 to 1."""
        return min(1, max(position.step / self.steps, position.seconds / self.seconds))


class Run(BaseModel, frozen=True):
    """What the loop did. `last_loss` is a mean over the final steps."""

    steps: int
    seconds: float
    resumed_at_step: int
    stop_reason: Literal["steps", "minutes"]
    device: str
    first_loss: float | None
    last_loss: float


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    model: nn.Module,
    loss_of: Callable[[Randomness], Tensor],
    *,
    learning_rate: float,
    budget: Budget,
    folder: Path,
    seed: int,
    title: str,
    progress: Progress,
    ranks: Ranks = ALONE,
) -> Run:
    """Minimise `loss_of` with AdamW, resuming from `folder`. Leaves `model` on the CPU, in eval.

    The learning rate warms up and then falls along a cosine over the budget, so a run that is
    limited by time ends as settled as one limited by steps. Among several `ranks`, rank 0 keeps
    the clock and the checkpoint.
    """
    device = best_device()
    model.to(device)
    parameters = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.01, fused=True)
    mixed = device.type == "cuda"
    # bfloat16 has the range of float32. Cards without it use float16 and scale the loss.
    scaled = mixed and not torch.cuda.is_bf16_supported(including_emulation=False)
    scaler = torch.GradScaler(device.type, enabled=scaled)
    checkpoint = Checkpoint(folder, model, optimizer)
    position = checkpoint.restore()
    resumed_at = position.step
    if resumed_at:
        progress.note(f"Resuming from the checkpoint at step {resumed_at}.")

    started = monotonic() - position.seconds
    next_save = position.seconds + _CHECKPOINT_SECONDS
    with progress.stage(title, total=100) as advance, ranks.joined_statistics(model):
        advance(100 * budget.spent(position))
        while (spent := budget.spent(position)) < 1:
            optimizer.param_groups[0]["lr"] = learning_rate * _schedule(spent)
            with torch.autocast(device.type, torch.float16 if scaled else torch.bfloat16, mixed):
                loss = loss_of(Randomness(seed, position.step, device))
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            ranks.average_gradients(parameters)
            scaler.step(optimizer)
            scaler.update()

            position.step += 1
            position.seconds, latest = ranks.agree(monotonic() - started, loss.item())
            position.losses = [*position.losses[1 - _RECENT_STEPS :], latest]
            if position.first_loss is None:
                position.first_loss = position.losses[0]
            check_divergence(position.losses, position.first_loss, position.step, learning_rate)
            advance(100 * (budget.spent(position) - spent))
            if ranks.rank == 0 and (position.seconds >= next_save or budget.spent(position) == 1):
                checkpoint.save(position)
                # A large model is saved less often, to keep saving under 5% of the run.
                saving = monotonic() - started - position.seconds
                next_save = position.seconds + max(_CHECKPOINT_SECONDS, 20 * saving)
    model.cpu().eval()
    return Run(
        steps=position.step,
        seconds=position.seconds,
        resumed_at_step=resumed_at,
        stop_reason="steps" if position.step >= budget.steps else "minutes",
        device=device.type,
        first_loss=position.first_loss,
        last_loss=sum(position.losses) / len(position.losses),
    )


def _schedule(spent: float) -> float:
    return min(1, 0.1 + spent / _WARM_UP) * (1 + math.cos(math.pi * spent)) / 2
