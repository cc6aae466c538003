"""What `predict` and `embed` return, from a `Client` or a `Model`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewlabel_models.replies import Reasons
from fewlabel_models.runtime import predictions


@dataclass(frozen=True)
class Prediction(predictions.Prediction):
    """Each has its own `model_version`, since a server may refit between a call's batches."""

    model_version: str
    reasons: Reasons | None = None


@dataclass(frozen=True)
class TagPrediction(predictions.TagPrediction):
    model_version: str
    reasons: Reasons | None = None


def with_version(fields: dict[str, Any], model_version: str) -> Any:
    """A `Prediction` or a `TagPrediction`. Fields that a newer server adds are ignored."""
    kind = TagPrediction if "labels" in fields else Prediction
    known = {name: fields[name] for name in kind.__dataclass_fields__ if name in fields}
    if known.get("reasons"):
        known["reasons"] = Reasons.model_validate(known["reasons"])
    return kind(**known, model_version=model_version)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """`vectors` is float32 (inputs, dimensions), with unit rows, all from one encoder."""

    vectors: np.ndarray
    truncated: list[bool]
    encoder_version: str
