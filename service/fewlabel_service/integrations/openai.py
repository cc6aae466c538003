"""`/v1/embeddings` and `/v1/models`, as OpenAI's clients call them."""

from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, BeforeValidator, FailFast, Field

from fewlabel_models.errors import InvalidInput
from fewlabel_service.api.bodies import Inputs, new_router
from fewlabel_service.api.replies import json_response
from fewlabel_service.api.routes.inference import encoded
from fewlabel_service.runtime import runtime_of

router = new_router("inference")


def _as_batch(value: Any) -> Any:
    lone_list = isinstance(value, list) and value and isinstance(value[0], int | float)
    return [value] if isinstance(value, str) or lone_list else value


class EmbeddingsRequest(BaseModel, allow_inf_nan=False):
    """Unknown fields are ignored, because clients written for OpenAI add their own."""

    input: Annotated[
        Inputs, FailFast(), BeforeValidator(_as_batch, json_schema_input_type=str | Inputs)
    ]
    model: str | None = Field(None, description="Any name gets the served encoder")
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, description="If given, it must be the encoder's own")


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str
    truncated: bool


class Usage(BaseModel):
    prompt_tokens: int
    total_tokens: int


class EmbeddingsReply(BaseModel):
    object: Literal["list"]
    model: str = Field(description="The encoder's version")
    data: list[Embedding]
    usage: Usage


class ListedModel(BaseModel):
    id: str
    created: int
    object: Literal["model"] = "model"
    owned_by: str = "fewlabel"


class ModelsReply(BaseModel):
    data: list[ListedModel]
    object: Literal["list"] = "list"


@router.get("/v1/models")
async def models(request: Request) -> ModelsReply:
    """The one encoder that `/v1/embeddings` has, by its version."""
    made = runtime_of(request).bundle().manifest
    return ModelsReply(
        data=[ListedModel(id=made.encoder_version, created=int(made.created_at.timestamp()))]
    )


@router.post("/v1/embeddings", response_model=EmbeddingsReply)
async def embeddings(body: EmbeddingsRequest, request: Request) -> Response:
    """The vectors of `/embed`, in OpenAI's format."""
    runtime = runtime_of(request)
    encoder = runtime.bundle().embedder
    if body.dimensions not in (None, encoder.spec.dimensions):
        raise InvalidInput(
            f"This encoder gives {encoder.spec.dimensions} dimensions and cannot be cut to "
            f"{body.dimensions}. Leave `dimensions` out."
        )
    if encoder.modality.reads_words and any(isinstance(each, list) for each in body.input):
        raise InvalidInput(
            "Got token ids, which belong to another tokenizer. Send the texts; in LangChain, "
            "pass check_embedding_ctx_length=False."
        )
    found = await runtime.embed(encoder, body.input)
    vectors = encoded(found.vectors, body.encoding_format or "float")
    data = [
        {"object": "embedding", "index": at, "embedding": vectors[at], "truncated": truncated}
        for at, truncated in enumerate(found.truncated)
    ]
    usage = {"prompt_tokens": found.tokens, "total_tokens": found.tokens}
    return json_response(
        {"object": "list", "model": encoder.spec.version, "data": data, "usage": usage}
    )
