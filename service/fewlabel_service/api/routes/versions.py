"""A task's model versions."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from fewlabel_learning.evaluation.version_comparison import compare_versions
from fewlabel_learning.versions.listing import listing
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.replies import Comparison, Versions
from fewlabel_service.api.bodies import Name, OfTask, TaskQuery, new_router
from fewlabel_service.runtime import runtime_of

router = new_router("models")


class Pair(OfTask):
    first: Name
    second: Name


class Promotion(OfTask):
    version: Name


class Rollback(OfTask):
    version: Name | None = Field(None, description="The one served before, by default")


class ShadowRequest(OfTask):
    version: Name | None = Field(None, description="Leave it out to stop")
    share: float = 0.1


def _registry(request: Request, task: str | None) -> Registry:
    return runtime_of(request).tasks.ready(task).registry


@router.get("/models")
def list_models(request: Request, task: TaskQuery = None) -> Versions:
    return listing(_registry(request, task))


@router.get("/models/compare")
def compare(request: Request, pair: Annotated[Pair, Query()]) -> Comparison:
    """What `second` gains over `first` on the audit's answers, and where the two differ."""
    served = runtime_of(request).model(pair.task)
    return compare_versions(served.other(pair.first), served.other(pair.second))


@router.post("/models/promote")
def promote(body: Promotion, request: Request) -> Versions:
    """Serve a version, and lift any rollback."""
    _registry(request, body.task).promote(body.version)
    return list_models(request, body.task)


@router.post("/models/rollback")
def roll_back(request: Request, body: Rollback = Rollback()) -> Versions:
    """Serve an earlier version, and hold it until `/models/resume` or a promotion."""
    _registry(request, body.task).roll_back(body.version)
    return list_models(request, body.task)


@router.post("/models/resume")
def resume(request: Request, body: OfTask = OfTask()) -> Versions:
    _registry(request, body.task).resume()
    return list_models(request, body.task)


@router.post("/models/shadow")
def shadow(request: Request, body: ShadowRequest = ShadowRequest()) -> Versions:
    """Have a version answer a share of the traffic too. Its answers are only counted."""
    _registry(request, body.task).set_shadow(body.version, body.share)
    return list_models(request, body.task)
