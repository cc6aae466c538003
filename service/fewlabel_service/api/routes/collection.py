"""The project's items."""

from typing import Annotated, cast

import numpy as np
from fastapi import Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from fewlabel_learning.status import status
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.errors import NotFound
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.modalities.modality import FileModality
from fewlabel_models.replies import Added, Status
from fewlabel_service.api.bodies import (
    Body,
    GivenLabel,
    Ids,
    Name,
    OfTask,
    OneInput,
    Scalar,
    TaskQuery,
    Text,
    new_router,
)
from fewlabel_service.api.replies import Count
from fewlabel_service.runtime import runtime_of
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog, metadata
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.items.intake import add_records
from fewlabel_store.items.previews import preview

router = new_router("project")


class NewItem(Body):
    input: OneInput
    id: Name | None = None
    label: GivenLabel = None
    group: Name | None = None
    metadata: dict[Text, Scalar | None] = {}


class ItemsRequest(OfTask):
    items: list[NewItem] = Field(min_length=1)
    annotator: Name | None = None
    machine: bool = Field(False, description="No person gave the labels")


class Update(Body):
    id: Name
    metadata: dict[Text, Scalar | None] = Field(description="null removes a column")


class UpdateRequest(Body):
    items: list[Update] = Field(min_length=1)


class DeleteRequest(Body):
    ids: Ids


@router.get("/status")
def project_status(request: Request, task: TaskQuery = None) -> Status:
    """As `fewlabel status`. A server with only a bundle has no items."""
    runtime = runtime_of(request)
    if runtime.has_project:
        served = runtime.tasks.ready(task)
        return status(served.task, served.current)
    bundle = runtime.bundle(task)
    described = bundle.manifest.model_dump(
        include={"classes", "model_version", "task", "task_kind"}
    )
    return Status(kind=bundle.kind, **described)


@router.post("/items")
async def add_items(body: ItemsRequest, request: Request) -> Added:
    """Add every item or none. They can be searched as soon as this replies."""
    runtime = runtime_of(request)
    model = runtime.model()
    embedded = await runtime.embed(
        model.bundle.embedder, [each.input for each in body.items], "items"
    )
    return await run_in_threadpool(_store, model, body, embedded.vectors)


def _store(model: Model, body: ItemsRequest, vectors: np.ndarray) -> Added:
    modality = model.bundle.encoder.modality
    records = [
        Record(
            where=f"items[{at}]",
            input=modality.from_wire(each.input),
            answer=None
            if each.label is None
            else Answer.of(each.label, body.annotator, machine=body.machine),
            **each.model_dump(exclude={"input", "label"}),
        )
        for at, each in enumerate(body.items)
    ]
    project, task = model.project, model.project.task(body.task)
    result = add_records(project, modality.kind, records, all_or_none=True, task=task)
    outcomes = result.outcomes
    model.lineup.first.embedded.keep(np.array([each.row for each in outcomes]), vectors)
    added = sum(each.status == "added" for each in outcomes)
    return Added(
        ids=[str(each.id) for each in outcomes],
        added=added,
        duplicates=len(outcomes) - added,
        updated=result.updated,
        conflicts=[f"{each.id}: {each.note}" for each in outcomes if each.note],
    )


@router.post("/items/update")
def update(body: UpdateRequest, request: Request) -> Count:
    """Change items' metadata. Columns that are left out stay."""
    changes = [(each.id, each.metadata) for each in body.items]
    return Count(count=metadata.update(runtime_of(request).project, changes))


@router.post("/items/delete")
def delete(body: DeleteRequest, request: Request) -> Count:
    """Erase items with their labels and vectors."""
    return Count(count=delete_items(runtime_of(request).project, body.ids))


@router.get(
    "/items/image", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def image(
    request: Request,
    id: Annotated[Name, Query()],
    size: Annotated[int, Query(ge=8, le=4096)] = 1024,
) -> Response:
    """An upright image or a spectrogram as a JPEG, at most `size` pixels on its longer side."""
    project = runtime_of(request).project
    for content in catalog.inputs(project, catalog.find_rows(project, [id])).values():
        if isinstance(content, bytes):
            headers = {"Cache-Control": "private, max-age=300"}
            return Response(
                preview(project.kind, content, size), media_type="image/jpeg", headers=headers
            )
    raise NotFound(f"The item {id!r} is not an image.")


@router.get(
    "/items/sound", response_class=Response, responses={200: {"content": {"audio/wav": {}}}}
)
def sound(request: Request, id: Annotated[Name, Query()]) -> Response:
    """A sound item as the encoder hears it: a WAV file with one channel at 16 kHz."""
    project = runtime_of(request).project
    modality = modality_of(project.kind)
    for content in catalog.inputs(project, catalog.find_rows(project, [id])).values():
        if isinstance(content, bytes) and (wav := cast(FileModality, modality).playable(content)):
            headers = {"Cache-Control": "private, max-age=300"}
            return Response(wav, media_type="audio/wav", headers=headers)
    raise NotFound(f"The item {id!r} is not a sound.")
