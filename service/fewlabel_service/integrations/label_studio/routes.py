"""The routes that Label Studio calls on an ML backend at `/label-studio`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from fastapi import Request, Response
from pydantic import BaseModel, Field

from fewlabel_models.errors import FewlabelError
from fewlabel_service.api.bodies import new_router
from fewlabel_service.api.errors import logger
from fewlabel_service.api.replies import json_response
from fewlabel_service.integrations.label_studio.events import DELETED, SAVED, Event, apply_event
from fewlabel_service.integrations.label_studio.tasks import Task, predict_tasks
from fewlabel_service.runtime import runtime_of
from fewlabel_store.labels.classes import UnknownClass

router = new_router("label-studio")

_MAX_TASKS = 100_000  # It sends all that a user has selected at once.


class TasksRequest(BaseModel):
    tasks: list[Task] = Field(max_length=_MAX_TASKS)
    label_config: str


@contextmanager
def _logged(what: str) -> Iterator[None]:
    """Label Studio shows nobody why a call failed."""
    try:
        yield
    except UnknownClass:  # Its message quotes the request.
        logger.error("%s It names a class that the locked list lacks.", what)
        raise
    except FewlabelError as error:
        logger.error("%s %s", what, error)
        raise


@router.get("/label-studio", include_in_schema=False)
@router.get("/label-studio/", include_in_schema=False)
@router.get("/label-studio/health")
async def health() -> dict[str, str]:
    return {"status": "UP", "model_class": "fewlabel"}


@router.post("/label-studio/setup")
async def setup(request: Request) -> dict[str, str]:
    """Names the served version. The host and the token in the request are never used."""
    return {"model_version": runtime_of(request).bundle().version}


@router.post("/label-studio/predict")
def predict(body: TasksRequest, request: Request) -> Response:
    """One entry for each task. It is empty for a reserved item and for an unreadable one."""
    with _logged("Label Studio got no predictions."):
        results = predict_tasks(runtime_of(request), body.tasks, body.label_config)
    return json_response({"results": results})


@router.post("/label-studio/webhook", status_code=201)
def webhook(event: Event, request: Request) -> Response:
    """Store or withdraw annotations, then reply. The head is refitted in the background."""
    if event.action not in (*SAVED, *DELETED):
        return json_response({"status": "ignored"})
    with _logged("A change in Label Studio was not stored."):
        applied = apply_event(runtime_of(request), event)
    return json_response({"status": "ok", "result": asdict(applied)}, 201)
