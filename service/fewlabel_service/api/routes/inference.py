"""`/predict` and `/embed`, which need only a bundle."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pybase64
from fastapi import Request, Response
from pydantic import BaseModel, Field, PositiveInt
from starlette.concurrency import run_in_threadpool

from fewlabel_learning.evaluation.reasons import reasons_for
from fewlabel_models.errors import Conflict, InvalidInput, TooLarge
from fewlabel_models.replies import MOST_EXPLAINED, Reasons, ServedModel
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.predictions import Prediction, TagPrediction
from fewlabel_service.api.access import may_browse
from fewlabel_service.api.bodies import Body, Inputs, Name, OfTask, TaskQuery, new_router
from fewlabel_service.api.replies import json_response
from fewlabel_service.runtime import Answering, at_hand, runtime_of
from fewlabel_store.labels.tasks import MAX_TASKS, Task

router = new_router("inference")

_MAX_PROBABILITIES = 2_100_000


class PredictRequest(OfTask):
    inputs: Inputs
    tasks: list[Name] | None = Field(
        None, min_length=1, max_length=MAX_TASKS, description="Several at once"
    )
    top_k: PositiveInt | None = Field(None, description="Classes to list; all by default")
    reasons: bool = Field(False, description="Add the nearest labeled items and the telling words")


@dataclass(frozen=True)
class Explained(Prediction):
    reasons: Reasons


@dataclass(frozen=True)
class ExplainedTags(TagPrediction):
    reasons: Reasons


_Predicted = Prediction | TagPrediction | Explained | ExplainedTags


class TaskPredictions(BaseModel):
    model_version: str
    predictions: list[_Predicted]


class PredictReply(BaseModel):
    """A request with `tasks` gets those alone, by name. Any other gets the first two fields."""

    model_version: str = ""
    predictions: list[_Predicted] = []
    tasks: dict[str, TaskPredictions] = {}


class EmbedRequest(Body):
    inputs: Inputs
    encoding: Literal["float", "base64"] = Field("float", description="base64 of float32, LE")
    encoder_version: str | None = Field(None, description="Refuse unless this encoder is served")


class EmbedReply(BaseModel):
    encoder_version: str
    # BentoML's client goes by the first choice, and would cut a string up to make it a list.
    embeddings: list[str] | list[list[float]]
    truncated: list[bool]


class EncoderMismatch(Conflict):
    code = "encoder_mismatch"


def require_encoder(bundle: Bundle, expected: str | None) -> None:
    if expected not in (None, bundle.manifest.encoder_version):
        raise EncoderMismatch(
            f"The served encoder is {bundle.manifest.encoder_version}, not {expected!r:.40}, and "
            "their embeddings cannot be compared. Embed your data again, or roll the model back."
        )


def encoded(vectors: np.ndarray, encoding: str) -> np.ndarray | list[str]:
    if encoding == "float":
        return vectors
    return [pybase64.b64encode_as_string(vector.astype("<f4").tobytes()) for vector in vectors]


@router.get("/model")
async def served_model(request: Request, task: TaskQuery = None) -> ServedModel:
    """What the served model reads and answers, and how much one request may hold."""
    runtime = runtime_of(request)
    bundle, first = runtime.bundle(task), runtime.bundle()
    return ServedModel(
        kind=bundle.kind,
        classes=bundle.manifest.classes,
        model_version=bundle.version,
        task_kind=bundle.manifest.task_kind,
        tasks=list(runtime.everyone()),
        encoder_version=first.manifest.encoder_version,
        dimensions=first.embedder.spec.dimensions,
        max_inputs=runtime.settings.max_inputs,
        max_body_bytes=runtime.settings.max_body_bytes,
        searches_words=runtime.has_project and runtime.model().lineup.searches_words,
    )


@router.post("/predict", response_model=PredictReply)
async def predict(body: PredictRequest, request: Request) -> Response:
    """Classify texts, images or vectors."""
    runtime = runtime_of(request)
    if body.tasks and body.task:
        raise InvalidInput("The request has both `task` and `tasks`. Give one of them.")
    names = [*dict.fromkeys(body.tasks)] if body.tasks else [body.task]
    tasks = list(map(runtime.answering, names))
    listed = sum(len(each.bundle.manifest.classes[: body.top_k]) + 8 for each in tasks)
    if listed * len(body.inputs) > _MAX_PROBABILITIES:
        raise TooLarge("The reply would be too large. Split the request, or lower `top_k`.")
    if body.reasons and (asked := len(body.inputs) * len(tasks)) > MOST_EXPLAINED:
        raise TooLarge(f"This asks for {asked} reasons; the limit is {MOST_EXPLAINED}. Split it.")
    answers: list[Any] = await runtime.classify(tasks, body.inputs, body.top_k)
    if body.reasons:
        explained = run_in_threadpool(_explained, request, body, tasks, answers)
        answers = await asyncio.shield(explained)
    replies = {
        name: {"model_version": task.bundle.version, "predictions": predictions}
        for name, task, predictions in zip(names, tasks, answers, strict=True)
    }
    return json_response({"tasks": replies} if body.tasks else replies[body.task])


def _explained(
    request: Request, body: PredictRequest, tasks: list[Answering], answers: list[Any]
) -> list[Any]:
    runtime, explained = runtime_of(request), []
    inputs = list(map(tasks[0].bundle.encoder.modality.from_wire, body.inputs))
    for task, own in zip(tasks, answers, strict=True):
        model = None
        if runtime.has_project and may_browse(request):
            model = at_hand(runtime.tasks.of(Task(runtime.project, task.id)))
        found = zip(own, reasons_for(task.bundle, inputs, model), strict=True)
        explained.append([vars(each) | {"reasons": why.model_dump()} for each, why in found])
    return explained


@router.post("/embed", response_model=EmbedReply)
async def embed(body: EmbedRequest, request: Request) -> Response:
    """Unit-length vectors. They change only when `encoder_version` does."""
    runtime = runtime_of(request)
    bundle = runtime.bundle()
    require_encoder(bundle, body.encoder_version)
    embedded = await runtime.embed(bundle.embedder, body.inputs)
    return json_response(
        {
            "encoder_version": bundle.manifest.encoder_version,
            "embeddings": encoded(embedded.vectors, body.encoding),
            "truncated": embedded.truncated,
        }
    )
