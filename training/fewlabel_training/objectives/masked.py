"""Hide patches, words or columns, and predict them from the encoding of the rest.

After MAE (He et al. 2022) and BERT (Devlin et al. 2019), except that the prediction is made from
the one vector that is kept, which forces that vector to describe the whole input.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.networks.scratch import WIDTH
from fewlabel_training.networks.whitening import Standardize
from fewlabel_training.objectives.base import Objective, Setup
from fewlabel_training.objectives.views import hide_tokens

_PATCHES_PER_SIDE = 7
_HIDDEN_PATCHES = 0.5
_HIDDEN_COLUMNS = 0.3
_HIDDEN_WORDS = 0.3


def masked_squared_error(predicted: Tensor, target: Tensor, hidden: Tensor) -> Tensor:
    """Mean squared error over the hidden entries alone. All three have one shape."""
    return ((predicted - target).square() * hidden).sum() / hidden.sum().clamp(min=1)


def masked_word_loss(logits: Tensor, ids: Tensor, hidden: Tensor) -> Tensor:
    """Mean cross-entropy of the hidden `ids` (n, tokens) under `logits` (n, vocabulary)."""
    surprise = -logits.log_softmax(dim=1).gather(1, ids.clamp(min=0))
    return (surprise * hidden).sum() / hidden.sum().clamp(min=1)


class MaskedValues(Objective):
    """For images and vectors. Hidden entries are replaced by the pool's mean."""

    blank: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.encoder = setup.network()
        self.standardize = Standardize(setup.sample.flatten(1))
        self.register_buffer("blank", self.standardize.mean.view(setup.sample.shape[1:]).clone())
        self.decoder = nn.Linear(WIDTH, self.blank.numel())

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        if batch.ndim == 2:
            hidden = random.uniform(batch.shape) < _HIDDEN_COLUMNS
        else:
            grid = random.uniform((len(batch), 1, _PATCHES_PER_SIDE, _PATCHES_PER_SIDE))
            hidden = functional.interpolate(grid, batch.shape[2:]) < _HIDDEN_PATCHES
        shown = torch.where(hidden, self.blank, batch)
        predicted = ranks.share(nn.Sequential(self.encoder, self.decoder), shown)
        target = self.standardize(batch.flatten(1))
        return masked_squared_error(predicted, target, hidden.expand_as(batch).flatten(1))


class MaskedWords(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        assert setup.preprocessor.tokenizer
        self.encoder = setup.network()
        self.decoder = nn.Linear(WIDTH, setup.preprocessor.tokenizer.get_vocab_size())

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        shown = hide_tokens(batch, random, _HIDDEN_WORDS)
        hidden = (shown == PADDING) & (batch != PADDING)
        logits = ranks.share(nn.Sequential(self.encoder, self.decoder), shown)
        return masked_word_loss(logits, batch, hidden)


def masked(setup: Setup) -> Objective:
    return MaskedWords(setup) if setup.preprocessor.tokenizer else MaskedValues(setup)
