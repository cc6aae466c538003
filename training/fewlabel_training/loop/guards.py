"""Signs that training went wrong: divergence, and full or partial collapse."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fewlabel_models.errors import Conflict
from fewlabel_models.geometry.neighbours import unit

_RUNAWAY_FACTOR = 100
_MIN_SPREAD = 1e-4
_MIN_RANK_SHARE = 0.25
_ENOUGH_RANK = 10
_NEAR_CHANCE = 0.97
_STEPS_TO_LEARN = 30


class Health(BaseModel, frozen=True):
    """How much room the vectors of a sample of the pool take up. See `spread`, `effective_rank`."""

    spread: float
    effective_rank: float
    input_rank: float


def check_divergence(
    recent: Sequence[float], first: float, step: int, learning_rate: float
) -> None:
    """Stop at a loss that is not finite, or that stays far above where it began."""
    if not math.isfinite(recent[-1]) or min(recent) > _RUNAWAY_FACTOR * max(first, 1):
        raise Conflict(
            f"Training diverged at step {step}: the loss went from {first:.3g} to "
            f"{recent[-1]:.3g}. Set a learning rate below {learning_rate:g}."
        )


def spread(vectors: np.ndarray) -> float:
    """Root-mean-square distance of the unit vectors from their mean: 0 if all alike, at most 1."""
    return float(np.sqrt(unit(vectors).var(axis=0, dtype=np.float64).sum()))


def effective_rank(vectors: np.ndarray) -> float:
    """Directions in use: exp of the entropy of the centred vectors' singular values.

    Roy and Vetterli 2007; RankMe, Garrido et al. 2023. Zero when all rows are equal.
    """
    centred = vectors.astype(np.float64) - vectors.mean(axis=0, dtype=np.float64)
    gram = centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred
    values = np.sqrt(np.linalg.eigvalsh(gram).clip(min=0))
    shares = values[values > 0] / values.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def check_collapse(vectors: np.ndarray, inputs: np.ndarray) -> tuple[Health, list[str]]:
    """Refuse an encoder that maps distinct inputs to one point; warn if to a few directions.

    Both arrays have a row per sampled item. The inputs' own rank sets what can be expected.
    """
    if not np.isfinite(vectors).all():
        raise Conflict(
            "Training diverged: the encoder gives numbers that are not finite. "
            "Set a lower learning rate."
        )
    health = Health(
        spread=spread(vectors),
        effective_rank=effective_rank(vectors),
        input_rank=effective_rank(inputs),
    )
    remedy = "Lower the learning rate or the view strength, or choose another objective."
    if health.spread < _MIN_SPREAD and health.input_rank > 1.5:
        raise Conflict(
            f"The encoder collapsed: it gives every input the same vector (spread "
            f"{health.spread:.1g}; the least is {_MIN_SPREAD:g}). {remedy}"
        )
    expected = min(_ENOUGH_RANK, _MIN_RANK_SHARE * min(health.input_rank, vectors.shape[1]))
    if health.effective_rank >= expected:
        return health, []
    return health, [
        f"The encoder partly collapsed: its vectors use {health.effective_rank:.1f} directions, "
        f"while the inputs use {health.input_rank:.0f}. {remedy}"
    ]


def chance_warnings(loss: float, chance: float | None, steps: int) -> list[str]:
    """Warn if the loss ended where an encoder that ignores its input would leave it."""
    if chance is None or steps < _STEPS_TO_LEARN or loss < _NEAR_CHANCE * chance:
        return []
    return [
        f"The loss ended at {loss:.2f}, and an encoder that ignores its input scores "
        f"{chance:.2f}, so little was learned. Train for longer, or lower the view strength."
    ]
