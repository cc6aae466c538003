"""A served classifier from unlabeled data and a few labels.

`Client` talks to a server. `Model` runs a bundle in this process. `Classifier` is a
scikit-learn estimator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewlabel_models.errors import (
    Conflict,
    FewlabelError,
    InvalidInput,
    NotFound,
    TooLarge,
    Unavailable,
)

if TYPE_CHECKING:
    from fewlabel.client.client import Client
    from fewlabel.client.inputs import NewItem
    from fewlabel.client.results import Embeddings, Prediction, TagPrediction
    from fewlabel.estimator.classifier import Classifier
    from fewlabel.model import Model

__all__ = [
    "Classifier",
    "Client",
    "Conflict",
    "Embeddings",
    "FewlabelError",
    "InvalidInput",
    "Model",
    "NewItem",
    "NotFound",
    "Prediction",
    "TagPrediction",
    "TooLarge",
    "Unavailable",
]

_HOMES = {
    "Classifier": "estimator.classifier",
    "Client": "client.client",
    "Embeddings": "client.results",
    "Model": "model",
    "NewItem": "client.inputs",
    "Prediction": "client.results",
    "TagPrediction": "client.results",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
    return getattr(import_module(f"fewlabel.{_HOMES[name]}"), name)
