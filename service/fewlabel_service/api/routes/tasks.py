"""The project's tasks."""

from fastapi import Request
from pydantic import BaseModel, Field

from fewlabel_learning.versions.registry import Registry
from fewlabel_models.replies import TaskSummary
from fewlabel_service.api.bodies import Body, Name, OfTask, new_router
from fewlabel_service.runtime import runtime_of
from fewlabel_store.labels import tasks

router = new_router("project")


class Named(Body):
    name: Name


class NewTask(Named):
    multi_label: bool = Field(False, description="Its answers are lists of tags")


class TaskRename(Named):
    to: Name


class TaskSettings(OfTask):
    target_precision: float = Field(description="Of accepted answers; at least 0.5 and under 1")


class TasksReply(BaseModel):
    tasks: list[TaskSummary]


@router.get("/tasks")
def list_tasks(request: Request) -> TasksReply:
    return TasksReply(tasks=tasks.summaries(runtime_of(request).project))


@router.post("/tasks")
def add_task(body: NewTask, request: Request) -> TasksReply:
    """It can be labeled as soon as this replies. Adding it again changes nothing."""
    runtime = runtime_of(request)
    tasks.add(runtime.project, body.name, "tags" if body.multi_label else "class")
    runtime.tasks.ready(body.name)
    return list_tasks(request)


@router.post("/tasks/set")
def set_task(body: TaskSettings, request: Request) -> TasksReply:
    """A change starts a refit, which `/refit` waits for. The encoder stays."""
    runtime_of(request).project.task(body.task).set_target_precision(body.target_precision)
    return list_tasks(request)


@router.post("/tasks/rename")
def rename_task(body: TaskRename, request: Request) -> TasksReply:
    project = runtime_of(request).project
    Registry(project, project.task(body.name)).rename_task(body.to)
    return list_tasks(request)


@router.post("/tasks/remove")
def remove_task(body: Named, request: Request) -> TasksReply:
    """Erase a task with its classes, answers and versions. The items stay."""
    project = runtime_of(request).project
    Registry(project, project.task(body.name)).remove_task()
    return list_tasks(request)
