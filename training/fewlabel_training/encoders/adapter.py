"""A small network that reshapes a frozen backbone's vectors to fit the pool, without labels.

It is trained by InfoNCE (van den Oord et al., 2018) with one of an item's nearest neighbours as
its positive, so that regions of the pool that hang together are drawn together.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fewlabel_models.neighbours import graph, unit
from fewlabel_models.progress import SILENT, Progress

_HIDDEN = 512
_NEIGHBOURS = 10
_TEMPERATURE = 0.15
_BATCH = 384
_STEPS = 500
_MIN_POOL = 50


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
        self.residual = nn.Sequential(nn.Linear(self.base_width, _HIDDEN), nn.GELU(), last)

    def adapt(self, centred: torch.Tensor) -> torch.Tensor:
        return functional.normalize(centred + self.residual(centred), dim=1)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        centred = functional.normalize(vectors - self.centre, dim=1)
        return functional.normalize(torch.cat([centred, self.adapt(centred)], dim=1), dim=1)


def train_adapter(vectors: np.ndarray, *, seed: int, progress: Progress = SILENT) -> Adapter:
    """Fit an adapter to unit base vectors (n, d), for any n of at least one."""
    centre = vectors.sum(axis=0) / (len(vectors) + 1)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        adapter = Adapter(centre)
    if len(vectors) < _MIN_POOL:
        return adapter.eval()
    centred = unit(vectors - centre)
    positives = graph(centred, _NEIGHBOURS).indices
    inputs = torch.from_numpy(centred)
    random = np.random.default_rng(seed)
    optimizer = torch.optim.AdamW(adapter.parameters(), lr=1e-3)
    batch, steps = min(_BATCH, len(vectors)), min(_STEPS, len(vectors) // 3)
    with progress.stage("Training the adapter", steps) as advance:
        for _ in range(steps):
            anchors = random.choice(len(vectors), batch, replace=False)
            partners = positives[anchors, random.integers(positives.shape[1], size=batch)]
            logits = adapter.adapt(inputs[anchors]) @ adapter.adapt(inputs[partners]).T
            loss = functional.cross_entropy(logits / _TEMPERATURE, torch.arange(batch))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            advance(1)
    return adapter.eval()
