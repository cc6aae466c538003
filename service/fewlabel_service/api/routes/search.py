"""`/search`."""

import asyncio
import time
from typing import Annotated, Any, Self

import numpy as np
from fastapi import Request, Response
from pydantic import BaseModel, Field, model_validator
from starlette.concurrency import run_in_threadpool

from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.versions.served import Model
from fewlabel_models.errors import Conflict, TooLarge
from fewlabel_models.replies import Hit
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_service.api.bodies import Ids, Inputs, Name, OfTask, Scalar, Text, new_router
from fewlabel_service.api.replies import answer_view, json_response
from fewlabel_service.api.routes.inference import require_encoder
from fewlabel_service.runtime import runtime_of
from fewlabel_store.items import catalog
from fewlabel_store.vectors.search import search

router = new_router("inference")

_MAX_RESULTS = 50_000

Words = Annotated[list[str], Field(min_length=1)]


class SearchRequest(OfTask):
    inputs: Inputs | None = None
    texts: Words | None = Field(None, description="Words to search by, among images too")
    ids: Ids | None = Field(None, description="Stored items to find the neighbours of")
    k: int = Field(10, ge=1, le=1000)
    label: Name | None = Field(None, description="Only items that people gave this label")
    metadata: dict[Text, Scalar] = Field({}, max_length=50, description="Only with these values")
    encoder_version: str | None = None

    @model_validator(mode="after")
    def _one_kind_of_query(self) -> Self:
        if sum(map(bool, (self.inputs, self.texts, self.ids))) != 1:
            raise ValueError("Give either `inputs` or `ids` or `texts`")
        return self


class SearchReply(BaseModel):
    encoder_version: str
    results: list[list[Hit]]


@router.post("/search", response_model=SearchReply)
async def search_items(body: SearchRequest, request: Request) -> Response:
    """The stored items most like each query. An item is not its own neighbour."""
    runtime = runtime_of(request)
    model = runtime.model()
    require_encoder(model.bundle, body.encoder_version)
    if (asked := body.k * len(body.inputs or body.texts or body.ids or [])) > _MAX_RESULTS:
        raise TooLarge(f"This asks for {asked} results; the limit is {_MAX_RESULTS}. Split it.")
    queries, space = None, model.lineup.first
    if body.inputs:
        queries = (await runtime.embed(space.encoder, body.inputs)).vectors
    elif body.texts:
        space, reader = await asyncio.shield(run_in_threadpool(_for_words, model))
        queries = space.among_items((await runtime.embed(reader, body.texts, "texts")).vectors)
    started = time.perf_counter()
    # Shielded so that the end of a drain can cancel the request: see `JsonRoute`.
    results = await asyncio.shield(run_in_threadpool(_results, model, space, body, queries))
    runtime.instruments.stage_done("search", started)
    version = model.bundle.manifest.encoder_version
    return json_response({"encoder_version": version, "results": results})


def _for_words(model: Model) -> tuple[Workspace, Encoder]:
    """It may have to load them."""
    if (space := model.lineup.for_words()) is None:
        raise Conflict(
            "None of this project's encoders understands words. For images, run `fewlabel train` "
            "with the default backbones, or with an image-and-text one such as SigLIP."
        )
    return space, space.reader


def _results(
    model: Model, space: Workspace, body: SearchRequest, queries: np.ndarray | None
) -> list[list[dict[str, Any]]]:
    project, embedded = model.project, space.embedded
    if queries is None:
        own = np.array(catalog.find_rows(project, body.ids or []))
        if not embedded.fill(own).all():
            raise Conflict("One of these items cannot be embedded. Delete it, or add it again.")
        queries = embedded.file.read(own)
    else:
        own = np.full(len(queries), -1)
    among, task = None, project.task(body.task)
    if body.label is not None or body.metadata:
        among = catalog.matching_rows(task, body.label, body.metadata)
    found = search(space.index, queries, body.k + 1, among)
    described = catalog.describe(task, list({row for hits in found for row, _ in hits}))
    kind = embedded.encoder.spec.kind
    return [
        [
            described[row].view(kind) | {"score": score} | answer_view(described[row])
            for row, score in hits
            if row in described and row != itself
        ][: body.k]
        for hits, itself in zip(found, own, strict=True)
    ]
