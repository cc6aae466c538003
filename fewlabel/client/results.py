"""What `predict` and `embed` return, from a `Client` or a `Model`."""

from dataclasses import dataclass

import numpy as np

from fewlabel_models.runtime import predictions


@dataclass(frozen=True)
class Prediction(predictions.Prediction):
    """Each has its own `model_version`, since a server may refit between a call's batches."""

    model_version: str


@dataclass(frozen=True, eq=False)
class Embeddings:
    """`vectors` is float32 (inputs, dimensions), with unit rows, all from one encoder."""

    vectors: np.ndarray
    truncated: list[bool]
    encoder_version: str
