"""Learning from vectors. A batch is (batch, columns)."""

import torch
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.modalities.vector import VectorSpec
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.training import Training
from fewlabel_training.networks.scratch import VectorNetwork


def _swap(vectors: Tensor, random: Randomness, strength: float) -> Tensor:
    """Take some columns from other rows (SCARF, Bahri et al. 2022), which suits any units."""
    others = vectors.gather(0, random.integers(vectors.shape, len(vectors)))
    return torch.where(random.uniform(vectors.shape) < 0.2 * strength, others, vectors)


def _column_noise(vectors: Tensor, random: Randomness, strength: float) -> Tensor:
    spread = vectors.std(dim=0, correction=0)
    return vectors + 0.15 * strength * spread * random.normal(vectors.shape)


class VectorTraining(Training):
    transformations = {"swap": _swap, "noise": _column_noise}

    def preprocessor(
        self, corpus: Corpus, seed: int, size: int | None = None, largest: int | None = None
    ) -> Preprocessor:
        return Preprocessor(VectorSpec(dimensions=len(corpus.read([0])[0])))

    def network(self, reading: Preprocessor, sample: Tensor, whitening: WhiteningName) -> nn.Module:
        return VectorNetwork(sample, whitening)


TRAINING = VectorTraining()
