"""A small network that reshapes a frozen backbone's vectors to fit the pool, without labels.

It is trained by InfoNCE (van den Oord et al., 2018) with one of an item's nearest neighbours as
its positive, so that regions of the pool that hang together are drawn together.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.progress import SILENT, Progress
from fewlabel_training.loop.randomness import seeded_weights

_HIDDEN = 512
_DROPOUT = 0.1
_NEIGHBOURS = 30
TEMPERATURE = 0.15
_BATCH = 384
_STEPS = 300
_LEARNING_RATE = 3e-3
_MIN_POOL = 100


class Adapter(nn.Module):
    """Maps unit base vectors (n, d) to unit vectors: the centred input, then its adapted form."""

    centre: torch.Tensor

    def __init__(self, centre: np.ndarray) -> None:
        super().__init__()
        self.base_width = len(centre)
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32))
        last = nn.Linear(_HIDDEN, self.base_width)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.residual = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(self.base_width, _HIDDEN), nn.GELU(), last
        )

    def adapt(self, centred: torch.Tensor) -> torch.Tensor:
        return functional.normalize(centred + self.residual(centred), dim=1)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        centred = functional.normalize(vectors - self.centre, dim=1)
        return functional.normalize(torch.cat([centred, self.adapt(centred)], dim=1), dim=1)


def neighbour_loss(anchors: torch.Tensor, partners: torch.Tensor) -> torch.Tensor:
    """InfoNCE both ways on unit rows (batch, d): row i of one side must find row i of the other."""
    logits = anchors @ partners.T / TEMPERATURE
    own = torch.arange(len(logits))
    return (functional.cross_entropy(logits, own) + functional.cross_entropy(logits.T, own)) / 2


def train_adapter(vectors: np.ndarray, *, seed: int, progress: Progress = SILENT) -> Adapter:
    """Fit an adapter to unit base vectors (n, d). On a tiny pool it only centres them."""
    # Just short of the mean, so that a pool of identical items keeps a direction.
    centre = vectors.sum(axis=0, dtype=np.float64) / (len(vectors) + 1)
    with seeded_weights(seed):
        adapter = Adapter(centre)
        if len(vectors) >= _MIN_POOL:
            _fit(adapter, unit(vectors - centre), np.random.default_rng(seed), progress)
    return adapter.eval()


def _fit(
    adapter: Adapter, centred: np.ndarray, random: np.random.Generator, progress: Progress
) -> None:
    count = len(centred)
    batch, steps = min(_BATCH, count), min(_STEPS, count // 4)
    optimizer = torch.optim.AdamW(adapter.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        _LEARNING_RATE,
        steps,
        pct_start=0.1,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    with progress.stage("Training the adapter", steps) as advance:
        # A smaller pool has smaller classes, which a long list of neighbours would overrun.
        neighbours = graph(centred, int(np.clip(count // 60, 3, _NEIGHBOURS))).indices
        for _ in range(steps):
            anchors = random.choice(count, batch, replace=False)
            ranks = (neighbours.shape[1] * random.random(batch) ** 1.5).astype(int)  # Favours near.
            pairs = torch.from_numpy(centred[np.r_[anchors, neighbours[anchors, ranks]]])
            loss = neighbour_loss(*adapter.adapt(pairs).chunk(2))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            advance(1)
