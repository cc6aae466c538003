"""What `Client` and `Model` return. Fields that a newer server adds are ignored."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.replies import Promise
from fewlabel_models.runtime import predictions

Purpose = Literal["train", "audit", "review"]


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


class ServedModel(BaseModel, frozen=True):
    kind: Kind
    classes: list[str]
    model_version: str
    encoder_version: str
    dimensions: int
    max_inputs: int
    max_body_bytes: int


class Status(BaseModel, frozen=True):
    kind: Kind | None
    classes: list[str]
    model_version: str | None
    items: int
    labeled: int
    training_labels: int
    validation_labels: int
    test_labels: int
    none_of_these: int
    disputed: int
    reserved: int
    pretrain_only: int
    refit_pending: bool
    rollback_held: bool
    promise: Promise | None


class Item(BaseModel, frozen=True):
    """A text has `text`. For an image, see `Client.image`."""

    id: str
    text: str | None = None
    url: str | None = None
    metadata: dict[str, Any]


class Hit(Item, frozen=True):
    """One that is `answered` with no `label` is "none of these"."""

    score: float
    answered: bool
    label: str | None


class Suggestion(BaseModel, frozen=True):
    label: str
    confidence: float


class Offer(Item, frozen=True):
    purpose: Purpose
    reason: str
    suggestions: list[Suggestion]
    none: float | None = None


class Offers(BaseModel, frozen=True):
    """With no `items`, `state` tells "others hold the rest" from "nothing is left"."""

    items: list[Offer]
    state: Literal["ready", "all_leased", "finished"]
    model_version: str


class Dispute(Item, frozen=True):
    """`label` is the blind one or else the latest of the `opinions`, which are by annotator."""

    label: str | None
    opinions: dict[str, str | None]


class LikelyMistake(Item, frozen=True):
    label: str
    annotator: str
    suggestion: Suggestion


class NullableSuggestion(BaseModel, frozen=True):
    label: str | None
    confidence: float


class NoneMistake(Item, frozen=True):
    label: str | None
    annotator: str
    suggestion: NullableSuggestion


class Review(BaseModel, frozen=True):
    disputes: list[Dispute]
    mistakes: list[LikelyMistake]
    none_mistakes: list[NoneMistake]


class DriftTest(BaseModel, frozen=True):
    name: str
    value: float
    limit: float
    fired: bool


class Drift(BaseModel, frozen=True):
    """`window` is how many predictions were judged, of the `window_size` that can be."""

    state: Literal["not_enough_data", "steady", "drifting"]
    window: int
    window_size: int
    estimated_accuracy: float | None
    tests: list[DriftTest]


class Recorded(BaseModel, frozen=True):
    stored: int = 0
    unchanged: int = 0
    disputed: int = 0


class Added(BaseModel, frozen=True):
    ids: list[str] = []
    added: int = 0
    duplicates: int = 0
    conflicts: list[str] = []


class Refit(BaseModel, frozen=True):
    model_version: str
    promoted: bool
    reason: str


class Task(BaseModel, frozen=True):
    name: str
    kind: str
    target_precision: float


class ClassSummary(BaseModel, frozen=True):
    name: str
    description: str | None
    labeled: int
