"""`/search`."""

import asyncio
import time
from collections import Counter
from typing import Annotated, Any, Literal, Self

import numpy as np
import orjson
from fastapi import Request, Response
from pydantic import BaseModel, Field, model_validator
from starlette.concurrency import run_in_threadpool

from fewlabel_learning.embedding.item_filters import Filter
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.versions.served import Model
from fewlabel_models.chunks import batches
from fewlabel_models.errors import Conflict, Forbidden, TooLarge
from fewlabel_models.replies import Hit
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_service.api.access import may_browse
from fewlabel_service.api.bodies import Ids, Inputs, Name, OfTask, Scalar, Text, new_router
from fewlabel_service.api.replies import answer_view, json_response
from fewlabel_service.api.routes.inference import require_encoder
from fewlabel_service.runtime import Runtime, runtime_of
from fewlabel_store.items import catalog
from fewlabel_store.vectors.search import search

router = new_router("inference")

_MAX_RESULTS = 50_000
_MAX_REPLY_BYTES = 48 * 2**20
_DEEPEST_WITH_INFERENCE_KEY = 1000

Words = Annotated[list[str], Field(min_length=1)]


Names = Name | Annotated[list[Name], Field(min_length=1, max_length=500)]
Bounds = Annotated[dict[Literal["gt", "gte", "lt", "lte"], Scalar], Field(min_length=1)]
Rule = Scalar | Annotated[list[Scalar], Field(max_length=1000)] | Bounds


class SearchRequest(OfTask):
    """With no query, it lists the items that pass the filters, in the order they were added."""

    inputs: Inputs | None = None
    texts: Words | None = Field(None, description="Words to search by, among images too")
    ids: Ids | None = Field(None, description="Stored items to find the neighbours of")
    k: int = Field(10, ge=1, le=_DEEPEST_WITH_INFERENCE_KEY)
    offset: int = Field(0, ge=0, description="Hits to pass over, for the next page")
    label: Names | None = Field(None, description="Only items that people gave one of these")
    predicted: Names | None = Field(None, description="Only those that the model gives one")
    answered: bool | None = Field(None, description="Only items with, or without, an answer")
    metadata: dict[Text, Rule] = Field(
        {}, max_length=50, description="By column: a value, a list of any, or a range"
    )
    encoder_version: str | None = None

    @model_validator(mode="after")
    def _one_kind_of_query(self) -> Self:
        if sum(map(bool, (self.inputs, self.texts, self.ids))) > 1:
            raise ValueError("Give either `inputs` or `ids` or `texts`")
        return self

    @property
    def queries(self) -> int:
        return len(self.inputs or self.texts or self.ids or [])

    @property
    def filter(self) -> Filter:
        labels, predicted = ([e] if isinstance(e, str) else e for e in (self.label, self.predicted))
        return Filter(labels, predicted, self.answered, dict[str, Any](self.metadata))


class SearchReply(BaseModel):
    encoder_version: str
    results: list[list[Hit]]
    total: int = Field(description="How many items pass the filters")


@router.post("/search", response_model=SearchReply)
async def search_items(body: SearchRequest, request: Request) -> Response:
    """The stored items most like each query. An item is not its own neighbour."""
    runtime = runtime_of(request)
    model = runtime.model()
    require_encoder(model.bundle, body.encoder_version)
    depth = body.offset + body.k
    if not may_browse(request) and (not body.queries or depth > _DEEPEST_WITH_INFERENCE_KEY):
        raise Forbidden("The inference key gets only the first 1,000 hits of a query.")
    if (asked := depth * body.queries) > _MAX_RESULTS:
        raise TooLarge(f"This asks for {asked} results; the limit is {_MAX_RESULTS}. Split it.")
    queries, space = None, model.lineup.first
    if body.inputs:
        queries = (await runtime.embed(space.encoder, body.inputs)).vectors
    elif body.texts:
        space, reader = await asyncio.shield(run_in_threadpool(_for_words, model))
        queries = space.among_items((await runtime.embed(reader, body.texts, "texts")).vectors)
    started = time.perf_counter()
    # Shielded so that the end of a drain can cancel the request: see `JsonRoute`.
    reply = await asyncio.shield(run_in_threadpool(_reply, runtime, space, body, queries))
    runtime.instruments.stage_done("search", started)
    return json_response({"encoder_version": model.bundle.manifest.encoder_version, **reply})


def _for_words(model: Model) -> tuple[Workspace, Encoder]:
    """It may have to load them."""
    if (space := model.lineup.for_words()) is None:
        raise Conflict(
            "None of this project's encoders understands words. For images, run `fewlabel train` "
            "with the default backbones, or with an image-and-text one such as SigLIP."
        )
    return space, space.reader


def _reply(
    runtime: Runtime, space: Workspace, body: SearchRequest, queries: np.ndarray | None
) -> dict[str, Any]:
    model, embedded = runtime.model(body.task), space.embedded
    own = np.full(body.queries, -1)
    if body.ids:
        own = np.array(catalog.find_rows(model.project, body.ids))
        if not embedded.fill(own).all():
            raise Conflict("One of these items cannot be embedded. Delete it, or add it again.")
        queries = embedded.file.read(own)
    among, filtered = space.index.searchable(), body.filter != Filter()
    if filtered:
        among = runtime.filters.passing(model, body.filter, among)
    page, found = slice(body.offset, body.offset + body.k), list[list[tuple[int, Any]]]()
    if queries is None:
        found.append([(row, None) for row in np.flatnonzero(among)[page].tolist()])
    else:
        near = search(space.index, queries, page.stop + 1, among if filtered else None)
        for hits, itself in zip(near, own.tolist(), strict=True):
            found.append([hit for hit in hits if hit[0] != itself][page])
    views = _views(model, Counter(row for hits in found for row, _ in hits))
    results = [[views[row] | {"score": n} for row, n in hits if row in views] for hits in found]
    return {"results": results, "total": np.count_nonzero(among)}


def _views(model: Model, times: Counter[int]) -> dict[int, dict[str, Any]]:
    """Items are read a few at a time, so that a reply too large is refused before it is made."""
    views, size = {}, 0
    for rows in batches(times, 64):
        for row, item in catalog.describe(model.task, rows).items():
            views[row] = item.view(model.bundle.kind) | answer_view(item)
            size += times[row] * len(orjson.dumps(views[row]))
        if size > _MAX_REPLY_BYTES:
            raise TooLarge(
                f"The hits hold over {_MAX_REPLY_BYTES >> 20} MB. Lower `k`, or send fewer queries."
            )
    return views
