"""InfoNCE on two views of each item (SimCLR, Chen et al. 2020)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.networks.scratch import WIDTH, dense
from fewlabel_training.objectives.base import Objective, Setup
from fewlabel_training.objectives.views import Views


def contrastive_loss(first: Tensor, second: Tensor, *, temperature: float) -> Tensor:
    """Mean cross-entropy of finding each view's partner among the other 2n - 1 views.

    Row i of `first` and of `second`, both (n, width), are views of one item. Similarity is
    the cosine, and an anchor is never its own candidate.
    """
    views = functional.normalize(torch.cat([first, second]), dim=1)
    logits = (views @ views.T / temperature).fill_diagonal_(-math.inf)
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return functional.cross_entropy(logits, partners)


class Contrastive(Objective):
    views: Views

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.encoder, self.views = setup.network(), setup.views()
        self.temperature = setup.settings.temperature
        self.projector = nn.Sequential(dense(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH // 2))

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        network = nn.Sequential(self.encoder, self.projector)
        first, second = ranks.share(network, self.views.pair(batch, random)).chunk(2)
        return contrastive_loss(first, second, temperature=self.temperature)

    def collapsed_loss(self, batch_size: int) -> float:
        return math.log(2 * batch_size - 1)
