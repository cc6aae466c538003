"""What training needs of one kind of input. A kind's file is imported when it is asked for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness


class TrainableBackbone(nn.Module):
    """Lets a backbone read the batches of training.

    Token embeddings stay frozen, since few labels touch few of them. Dropout and batch statistics
    stay off, which suits small batches and keeps a run repeatable.
    """

    def __init__(self, backbone: nn.Module, preprocessor: Preprocessor) -> None:
        super().__init__()
        self.backbone = backbone.eval()
        for layer in backbone.modules():
            if isinstance(layer, nn.Embedding):
                layer.requires_grad_(False)

    def train(self, mode: bool = True) -> "TrainableBackbone":
        return self


class Training:
    """The half of a `Modality` that needs torch. Only a kind with a backbone loads one."""

    transformations: Mapping[str, Callable[[Tensor, Randomness, float], Tensor]]
    trainable: type[TrainableBackbone]

    def suits(self, config: dict[str, Any]) -> bool:
        """Whether the backbone with this config.json reads such inputs."""
        return False

    def load(
        self, root: Path, folder: Path, size: int | None, variant: str
    ) -> tuple[nn.Module, Preprocessor]:
        """`variant` is what follows a # in the backbone's name."""
        raise NotImplementedError

    def preprocessor(
        self, corpus: Corpus, seed: int, size: int | None = None, largest: int | None = None
    ) -> Preprocessor:
        """How to read a pool with no backbone. `size` sets a side in pixels; `largest` caps it."""
        raise NotImplementedError

    def network(self, reading: Preprocessor, sample: Tensor, whitening: WhiteningName) -> nn.Module:
        raise NotImplementedError

    def fingerprint(self, inputs: Sequence[Any]) -> np.ndarray:
        """A float32 row for each input alone, to find near-copies before any encoder exists."""
        return np.array(inputs, np.float32)

    def row(self, reading: Preprocessor, content: Any) -> np.ndarray:
        """An input as the decoded pool keeps it. All have one shape."""
        return reading(content).tensor[0]

    def batch(self, rows: Tensor) -> Tensor:
        """Rows as networks and transformations take them."""
        return rows

    def augment(
        self, batch: Tensor, random: Randomness, names: Collection[str], strength: float
    ) -> Tensor:
        for name, transform in self.transformations.items():
            if name in names:
                batch = transform(batch, random, strength)
        return batch


def training_of(kind: Kind) -> Training:
    return import_module(f"fewlabel_training.modalities.{kind}").TRAINING
