"""Agreement between two views, with no negatives (VICReg, Bardes et al. 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.networks.scratch import WIDTH, dense
from fewlabel_training.objectives.base import Objective, Setup
from fewlabel_training.objectives.views import Views

_INVARIANCE = 25.0
_VARIANCE = 25.0
_EPSILON = 1e-4


def vicreg_loss(first: Tensor, second: Tensor) -> Tensor:
    """25 · invariance + 25 · variance + covariance, for two views of shape (n, width).

    Invariance is the mean squared difference. Variance is how far each dimension's deviation
    falls short of 1, averaged over both views. Covariance is the sum of squared off-diagonal
    covariances divided by the width, summed over both views.
    """
    loss = _INVARIANCE * functional.mse_loss(first, second)
    for view in (first, second):
        covariance = torch.cov(view.T)
        variances = covariance.diagonal()
        shortfall = functional.relu(1 - (variances + _EPSILON).sqrt()).mean()
        redundancy = (covariance - variances.diag()).square().sum() / view.shape[1]
        loss = loss + _VARIANCE * shortfall / 2 + redundancy
    return loss


class Vicreg(Objective):
    views: Views

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.encoder, self.views = setup.network(), setup.views()
        self.expander = nn.Sequential(dense(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH // 2))

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        network = nn.Sequential(self.encoder, self.expander)
        expanded = ranks.share(network, self.views.pair(batch, random))
        with torch.autocast(batch.device.type, enabled=False):
            return vicreg_loss(*expanded.float().chunk(2))

    def collapsed_loss(self, batch_size: int) -> float:
        return _VARIANCE * (1 - _EPSILON**0.5)
