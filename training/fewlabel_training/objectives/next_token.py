"""Predict each token from those before it, as language models do."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.networks.scratch import WIDTH, TextNetwork
from fewlabel_training.objectives.base import Objective, Setup

_MOST_PREDICTED = 1024
_DILATIONS = (1, 2, 4)


def next_token_loss(states: Tensor, ids: Tensor, output: Tensor, random: Randomness) -> Tensor:
    """Mean cross-entropy of `ids` (n, tokens) under the `states` (n, tokens, width) before them.

    `output` is (vocabulary, width). Of very many positions, a random share is scored.
    """
    real = ids[:, 1:] != PADDING
    before, following = states[:, :-1][real], ids[:, 1:][real]
    some = random.positions(len(following), _MOST_PREDICTED)
    losses = functional.cross_entropy(before[some] @ output.T, following[some], reduction="sum")
    return losses / max(1, len(some))


class CausalNetwork(TextNetwork):
    """Convolutions over the last 15 tokens. The vector is the mean state, weighted by rarity."""

    def __init__(self, sample: Tensor, vocabulary: int) -> None:
        super().__init__(sample, vocabulary)
        self.layers = nn.ModuleList(nn.Conv1d(WIDTH, WIDTH, 3, dilation=n) for n in _DILATIONS)

    def states(self, ids: Tensor) -> Tensor:
        """(batch, tokens, width). Padding on the left alone keeps each from its future."""
        states = (
            functional.embedding(ids.clamp(min=0), self.embeddings).transpose(1, 2) * WIDTH**0.5
        )
        for dilation, layer in zip(_DILATIONS, self.layers, strict=True):
            past = torch.cat([states[:, :, :1] * 0] * (2 * dilation) + [states], dim=2)
            states = states + functional.gelu(layer(past))
        return functional.layer_norm(states.transpose(1, 2), (WIDTH,))

    def forward(self, ids: Tensor) -> Tensor:
        weights = self.rarity[ids.clamp(min=0)].exp() * (ids != PADDING)
        return ((weights / weights.sum(dim=1, keepdim=True))[:, None] @ self.states(ids))[:, 0]


class NextToken(Objective):
    encoder: CausalNetwork
    distributed = False

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        assert setup.preprocessor.tokenizer
        self.encoder = CausalNetwork(setup.sample, setup.preprocessor.tokenizer.get_vocab_size())
        self.encoder.rarity.requires_grad_(False)

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        return next_token_loss(self.encoder.states(batch), batch, self.encoder.embeddings, random)
