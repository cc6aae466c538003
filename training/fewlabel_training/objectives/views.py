"""Random transformations of a whole batch at once, each item with its own draw."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.training import training_of


@dataclass(frozen=True)
class Views:
    """A family of transformations, by the names in its modality's `views`.

    The token ids in `protected` are never hidden.
    """

    kind: Kind
    names: Collection[str]
    strength: float = 1.0
    protected: Sequence[int] = ()

    def __call__(self, batch: Tensor, random: Randomness) -> Tensor:
        if not self.protected:
            return self._transform(batch, random)
        kept = torch.isin(batch, batch.new_tensor(self.protected))
        return torch.where(kept, batch, self._transform(batch.masked_fill(kept, PADDING), random))

    def pair(self, batch: Tensor, random: Randomness) -> Tensor:
        """Two independent views of each item: all the first views, then all the second."""
        return self(torch.cat([batch, batch]), random)

    def _transform(self, batch: Tensor, random: Randomness) -> Tensor:
        with torch.autocast(batch.device.type, enabled=False):  # Half precision blurs a warp.
            return training_of(self.kind).augment(batch, random, self.names, self.strength)


def hide_tokens(ids: Tensor, random: Randomness, share: float) -> Tensor:
    """Hide each token with chance `share`, but never all of a text."""
    draws = random.uniform(ids.shape).masked_fill(ids == PADDING, -1)
    return ids.masked_fill(draws < draws.amax(dim=1, keepdim=True).clamp(max=share), PADDING)
