"""A task's classes, the topics that may become classes, and its sources of machine labels."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from fewlabel_learning.discovery.topics import adopt, find_topics
from fewlabel_learning.evaluation.sources import machine_sources
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.replies import ClassSummary, MachineSource, Topics, TopicsOf
from fewlabel_service.api.bodies import Name, OfTask, TaskQuery, Text, new_router
from fewlabel_service.api.replies import Count
from fewlabel_service.runtime import runtime_of
from fewlabel_store.labels import classes, history, machines

router = new_router("project")


class NamedInTask(OfTask):
    name: Name


class NewClass(NamedInTask):
    description: Text | None = Field(None, description="An empty one clears it")
    topic: Name | None = Field(None, description="A topic's id. Its members become hints")


class Description(NamedInTask):
    description: Text


class Rename(NamedInTask):
    to: Name


class Merge(NamedInTask):
    into: Name


class Lock(OfTask):
    locked: bool = True


class TopicsRequest(OfTask):
    of: TopicsOf = Field("pool", description="`none` is the items that no class fits")
    count: int | None = Field(None, ge=1, le=500, description="Found from the items by default")


class ClassesReply(BaseModel):
    classes: list[ClassSummary]


class SourcesReply(BaseModel):
    sources: list[MachineSource]


@router.get("/classes")
def list_classes(request: Request, task: TaskQuery = None) -> ClassesReply:
    return ClassesReply(classes=classes.summaries(runtime_of(request).project.task(task)))


@router.post("/classes")
def add_class(body: NewClass, request: Request) -> ClassesReply:
    """The name and description tell the model what to look for before any label."""
    task = runtime_of(request).project.task(body.task)
    if body.topic:
        adopt(task, body.topic, body.name, body.description)
    else:
        classes.declare(task, [body.name], body.description)
    return list_classes(request, body.task)


@router.post("/classes/describe")
def describe_class(body: Description, request: Request) -> ClassesReply:
    """Makes no class: an old name leads to the class that it has become."""
    classes.describe(runtime_of(request).project.task(body.task), body.name, body.description)
    return list_classes(request, body.task)


@router.post("/classes/rename")
def rename_class(body: Rename, request: Request) -> ClassesReply:
    classes.rename(runtime_of(request).project.task(body.task), body.name, body.to)
    return list_classes(request, body.task)


@router.post("/classes/merge")
def merge_class(body: Merge, request: Request) -> ClassesReply:
    history.merge_classes(runtime_of(request).project.task(body.task), body.name, body.into)
    return list_classes(request, body.task)


@router.post("/classes/delete")
def delete_class(body: NamedInTask, request: Request) -> ClassesReply:
    """Its items are unlabeled again. A tag is taken out of the answers that had it."""
    history.delete_class(runtime_of(request).project.task(body.task), body.name)
    return list_classes(request, body.task)


@router.post("/classes/lock")
def lock_classes(request: Request, body: Lock = Lock()) -> ClassesReply:
    """While the list is locked, a label with an unknown name is refused."""
    classes.lock(runtime_of(request).project.task(body.task), body.locked)
    return list_classes(request, body.task)


@router.get("/topics")
def topics(request: Request, asked: Annotated[TopicsRequest, Query()]) -> Topics:
    """Groups of alike items, the largest first."""
    return find_topics(runtime_of(request).model(asked.task), asked.of, asked.count)


@router.get("/sources")
def list_sources(request: Request, task: TaskQuery = None) -> SourcesReply:
    """Each machine that gave labels, and how good they are."""
    project = runtime_of(request).project
    return SourcesReply(sources=machine_sources(Registry(project, project.task(task))))


@router.post("/sources/withdraw")
def withdraw_source(body: NamedInTask, request: Request) -> Count:
    """Remove all of a machine's labels. The next refit is made without them."""
    return Count(count=machines.withdraw(runtime_of(request).project.task(body.task), body.name))
