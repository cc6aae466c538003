"""How the project is doing: the report's figures, the report as a page, and the map."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from fewlabel_learning.evaluation.pool_map import pool_map
from fewlabel_learning.evaluation.report.figures import Report, build_report
from fewlabel_learning.evaluation.shared_results import shared
from fewlabel_models.answers import Label
from fewlabel_models.replies import ItemView
from fewlabel_service.api.bodies import TaskQuery, new_router
from fewlabel_service.api.replies import answer_view
from fewlabel_service.runtime import at_hand, runtime_of

router = new_router("project")

_EXCERPT = 240


class MapPoint(ItemView, frozen=True):
    x: float
    y: float
    answered: bool
    label: Label = Field(None, description='From a person. Absent for "none of these"')
    predicted: Label = Field(None, description="From the model")
    predicted_none: bool | None = Field(None, description='The model says "none of these"')


class MapReply(BaseModel):
    points: list[MapPoint]


@router.get("/overview")
def overview(request: Request, task: TaskQuery = None) -> Report:
    """As `fewlabel report --json`. Computed once for each model version and state of the labels."""
    served = runtime_of(request).tasks.ready(task)

    def stamp() -> str:
        task = served.task
        return f"{at_hand(served).bundle.version} {task.latest_change} {task.name}"

    return shared(served.task, "overview", Report, stamp, lambda: build_report(at_hand(served)))


@router.get("/report", response_class=HTMLResponse)
def report(request: Request, task: TaskQuery = None) -> str:
    """The served model's report, as one page that loads nothing."""
    from fewlabel_learning.evaluation.report.page import render  # Few workers ever need matplotlib.

    return render(runtime_of(request).project, overview(request, task))


@router.get("/map", response_model=MapReply, response_model_exclude_none=True)
def map_of_pool(request: Request, task: TaskQuery = None) -> dict[str, Any]:
    """A sample of the pool in the unit square, alike items together. Texts are cut short."""
    model = runtime_of(request).model(task)
    points: list[dict[str, Any]] = [
        each.item.view(model.bundle.kind)
        | {"text": each.item.text and str(each.item.shown_text)[:_EXCERPT], "metadata": {}}
        | answer_view(each.item)
        | {"x": each.x, "y": each.y, "predicted": each.predicted and each.predicted.label}
        | {"predicted_none": True if each.predicted and not each.predicted.classes else None}
        for each in pool_map(model)
    ]
    return {"points": points}
