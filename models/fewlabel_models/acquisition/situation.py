"""What every acquisition rule is given, and what it gives back."""

from dataclasses import dataclass

import numpy as np

from fewlabel_models.head import LinearHead
from fewlabel_models.pool import Pool


@dataclass(frozen=True)
class Situation:
    pool: Pool
    labels: np.ndarray
    head: LinearHead | None
    class_count: int
    available: np.ndarray
    pending: np.ndarray


@dataclass(frozen=True)
class Pick:
    index: int
    reason: str
