"""What every objective is given and what it offers."""

from dataclasses import dataclass

from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import PretrainSettings, WhiteningName
from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_training.cluster.ranks import Ranks
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.training import training_of
from fewlabel_training.objectives.views import Views


@dataclass(frozen=True)
class Setup:
    """`sample` is a batch from the pool, for shapes and statistics."""

    settings: PretrainSettings
    preprocessor: Preprocessor
    sample: Tensor

    @property
    def kind(self) -> Kind:
        return self.preprocessor.spec.kind

    @property
    def whitening(self) -> WhiteningName:
        return self.settings.whitening_for(self.kind)

    def network(self) -> nn.Module:
        return training_of(self.kind).network(self.preprocessor, self.sample, self.whitening)

    def views(self) -> Views:
        return Views(self.kind, self.settings.views_for(self.kind), self.settings.view_strength)


class Objective(nn.Module):
    """Holds the `encoder` that is kept, and whatever else its loss needs."""

    encoder: nn.Module
    views: Views | None = None
    learning_rate = 3e-3
    distributed = True

    def loss(self, batch: Tensor, random: Randomness, ranks: Ranks) -> Tensor:
        """Every rank passes the whole batch. If `distributed`, networks run in `ranks.share`."""
        raise NotImplementedError

    def collapsed_loss(self, batch_size: int) -> float | None:
        """The loss of an encoder that ignores its input, where that is known."""
        return None
