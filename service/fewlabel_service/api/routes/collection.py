"""The project's items and classes."""

from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from fewlabel_learning.status import status
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.errors import NotFound
from fewlabel_models.replies import Added, ClassSummary, Status, TaskSummary
from fewlabel_service.api.bodies import Body, Ids, Name, OneInput, Scalar, Text, new_router
from fewlabel_service.api.replies import Count
from fewlabel_service.runtime import runtime_of
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.items.intake import add_records
from fewlabel_store.items.previews import preview
from fewlabel_store.labels import classes, history, tasks

router = new_router("project")


class NewItem(Body):
    input: OneInput
    id: Name | None = None
    label: Name | None = None
    group: Name | None = None
    metadata: dict[Text, Scalar | None] = {}


class ItemsRequest(Body):
    items: list[NewItem] = Field(min_length=1)
    annotator: Name | None = None


class DeleteRequest(Body):
    ids: Ids


class NewClass(Body):
    name: Name
    description: Text | None = None


class Rename(Body):
    name: Name
    to: Name


class Merge(Body):
    name: Name
    into: Name


class ClassesReply(BaseModel):
    classes: list[ClassSummary]


class TaskSettings(Body):
    target_precision: float = Field(description="Of accepted answers; at least 0.5 and under 1")


class TasksReply(BaseModel):
    tasks: list[TaskSummary]


@router.get("/status")
def project_status(request: Request) -> Status:
    """As `fewlabel status`. A server with only a bundle has no items."""
    runtime = runtime_of(request)
    if runtime.has_project:
        return status(runtime.served.task, runtime.served.current)
    bundle = runtime.bundle()
    return Status(kind=bundle.kind, classes=bundle.manifest.classes, model_version=bundle.version)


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
            answer=None if each.label is None else Answer.of(each.label, body.annotator),
            **each.model_dump(exclude={"input", "label"}),
        )
        for at, each in enumerate(body.items)
    ]
    outcomes = add_records(model.project, modality.kind, records, all_or_none=True).outcomes
    model.lineup.first.embedded.keep(np.array([each.row for each in outcomes]), vectors)
    added = sum(each.status == "added" for each in outcomes)
    return Added(
        ids=[str(each.id) for each in outcomes],
        added=added,
        duplicates=len(outcomes) - added,
        conflicts=[f"{each.id}: {each.note}" for each in outcomes if each.note],
    )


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
    """An image item as an upright JPEG, at most `size` pixels on its longer side."""
    project = runtime_of(request).project
    for content in catalog.inputs(project, catalog.find_rows(project, [id])).values():
        if isinstance(content, bytes):
            headers = {"Cache-Control": "private, max-age=300"}
            return Response(preview(content, size), media_type="image/jpeg", headers=headers)
    raise NotFound(f"The item {id!r} is not an image.")


@router.get("/tasks")
def list_tasks(request: Request) -> TasksReply:
    return TasksReply(tasks=tasks.summaries(runtime_of(request).project))


@router.post("/tasks/set")
def set_task(body: TaskSettings, request: Request) -> TasksReply:
    """A change starts a refit, which `/refit` waits for. The encoder stays."""
    runtime_of(request).served.task.set_target_precision(body.target_precision)
    return list_tasks(request)


@router.get("/classes")
def list_classes(request: Request) -> ClassesReply:
    return ClassesReply(classes=classes.summaries(runtime_of(request).served.task))


@router.post("/classes")
def add_class(body: NewClass, request: Request) -> ClassesReply:
    """For texts, the name and description tell the model what to look for before any label."""
    classes.declare(runtime_of(request).served.task, [body.name], body.description)
    return list_classes(request)


@router.post("/classes/rename")
def rename_class(body: Rename, request: Request) -> ClassesReply:
    classes.rename(runtime_of(request).served.task, body.name, body.to)
    return list_classes(request)


@router.post("/classes/merge")
def merge_class(body: Merge, request: Request) -> ClassesReply:
    history.merge_classes(runtime_of(request).served.task, body.name, body.into)
    return list_classes(request)
