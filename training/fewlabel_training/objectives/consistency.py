"""Supervised loss plus λ times the disagreement between two views of unlabeled inputs.

The disagreement is that of the Π-model (Laine and Aila 2017).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.objectives.views import Views

_LOGIT_SCALE = 10.0


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """Mean squared distance between the predictions of two (n, classes) logits, from 0 to 2."""
    return (first.softmax(dim=1) - second.softmax(dim=1)).square().sum(dim=1).mean()


class ConsistentClassifier(nn.Module):
    """`encoder` under a cosine head that starts at the class means of `vectors` (items, width).

    A head that starts at random would bend good features out of shape before it caught up.
    """

    def __init__(
        self, encoder: nn.Module, vectors: Tensor, classes: Tensor, views: Views, weight: float
    ) -> None:
        super().__init__()
        self.encoder, self.views, self.weight = encoder, views, weight
        sums = functional.one_hot(classes).T.float() @ (vectors - vectors.mean(dim=0))
        self.prototypes = nn.Parameter(functional.normalize(sums, dim=1))

    def forward(self, batch: Tensor) -> Tensor:
        """Logits of a centred batch: otherwise shifting every vector would make views agree."""
        vectors = self.encoder(batch)
        centred = functional.normalize(vectors - vectors.mean(dim=0), dim=1)
        return _LOGIT_SCALE * centred @ self.prototypes.T

    def loss(
        self, labeled: Tensor, classes: Tensor, unlabeled: Tensor | None, random: Randomness
    ) -> Tensor:
        """With no `unlabeled` batch, this is supervised training on views of the labeled one."""
        loss = functional.cross_entropy(self(self.views(labeled, random)), classes)
        if unlabeled is None:
            return loss
        first, second = torch.chunk(self(self.views.pair(unlabeled, random)), 2)
        return loss + self.weight * disagreement(first, second)
