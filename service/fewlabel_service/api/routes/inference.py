"""`/predict` and `/embed`, which need only a bundle."""

from typing import Literal

import numpy as np
import pybase64
from fastapi import Request, Response
from pydantic import BaseModel, Field, PositiveInt

from fewlabel_models.errors import Conflict
from fewlabel_models.replies import ServedModel
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.predictions import Prediction
from fewlabel_service.api.bodies import Body, Inputs, new_router
from fewlabel_service.api.replies import json_response
from fewlabel_service.runtime import runtime_of

router = new_router("inference")


class PredictRequest(Body):
    inputs: Inputs
    top_k: PositiveInt | None = Field(None, description="Classes to list; all by default")


class PredictReply(BaseModel):
    model_version: str
    predictions: list[Prediction]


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
async def served_model(request: Request) -> ServedModel:
    """What the served model reads and answers, and how much one request may hold."""
    runtime = runtime_of(request)
    bundle = runtime.bundle()
    return ServedModel(
        kind=bundle.kind,
        classes=bundle.manifest.classes,
        model_version=bundle.version,
        encoder_version=bundle.manifest.encoder_version,
        dimensions=bundle.embedder.spec.dimensions,
        max_inputs=runtime.settings.max_inputs,
        max_body_bytes=runtime.settings.max_body_bytes,
        searches_words=runtime.has_project and runtime.model().lineup.searches_words,
    )


@router.post("/predict", response_model=PredictReply)
async def predict(body: PredictRequest, request: Request) -> Response:
    """Classify texts, images or vectors."""
    runtime = runtime_of(request)
    bundle = runtime.bundle()
    answers = await runtime.classify(bundle, body.inputs, body.top_k)
    return json_response({"model_version": bundle.version, "predictions": answers})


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
