"""`/predict` and `/embed`, which need only a bundle."""

from typing import Literal

import numpy as np
import pybase64
from fastapi import Request, Response
from pydantic import BaseModel, Field, PositiveInt

from fewlabel_models.bundle import Bundle
from fewlabel_models.errors import Conflict
from fewlabel_service.bodies import Body, Inputs, new_router
from fewlabel_service.errors import json_response
from fewlabel_service.runtime import runtime_of

router = new_router("inference")


class PredictRequest(Body):
    inputs: Inputs
    top_k: PositiveInt | None = Field(None, description="Classes to list; all by default")


class Prediction(BaseModel):
    label: str
    confidence: float
    probabilities: dict[str, float]
    accepted: bool = Field(description="False below the model's threshold: abstain if you can")
    truncated: bool = Field(description="The text was longer than the encoder reads")


class PredictReply(BaseModel):
    model_version: str
    predictions: list[Prediction]


class EmbedRequest(Body):
    inputs: Inputs
    encoding: Literal["float", "base64"] = Field("float", description="base64 of float32, LE")
    encoder_version: str | None = Field(None, description="Refuse unless this encoder is served")


class EmbedReply(BaseModel):
    encoder_version: str
    embeddings: list[list[float]] | list[str]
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


@router.post("/predict", response_model=PredictReply)
async def predict(body: PredictRequest, request: Request) -> Response:
    """Classify texts, images or vectors."""
    runtime = runtime_of(request)
    bundle = runtime.bundle()
    bundle.require_head()
    embedded = await runtime.embed(bundle.encoder, body.inputs)
    found, names = bundle.classify(embedded.vectors), bundle.manifest.classes
    order = np.argsort(-found.probabilities, axis=1, kind="stable")[:, : body.top_k]
    ranked = np.take_along_axis(found.probabilities, order, axis=1).tolist()
    predictions = [
        {
            "label": names[classes[0]],
            "confidence": probabilities[0],
            "probabilities": {names[at]: p for at, p in zip(classes, probabilities, strict=True)},
            "accepted": accepted,
            "truncated": truncated,
        }
        for classes, probabilities, accepted, truncated in zip(
            order.tolist(), ranked, found.accepted.tolist(), embedded.truncated, strict=True
        )
    ]
    return json_response({"model_version": bundle.version, "predictions": predictions})


@router.post("/embed", response_model=EmbedReply)
async def embed(body: EmbedRequest, request: Request) -> Response:
    """Unit-length vectors. They change only when `encoder_version` does."""
    runtime = runtime_of(request)
    bundle = runtime.bundle()
    require_encoder(bundle, body.encoder_version)
    embedded = await runtime.embed(bundle.encoder, body.inputs)
    return json_response(
        {
            "encoder_version": bundle.manifest.encoder_version,
            "embeddings": encoded(embedded.vectors, body.encoding),
            "truncated": embedded.truncated,
        }
    )
