"""How the project is doing: the report's figures, the report as a page, and the map."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from fewlabel_learning.evaluation.pool_map import pool_map
from fewlabel_learning.evaluation.report.figures import Report, build_report
from fewlabel_learning.evaluation.shared_results import shared
from fewlabel_models.replies import ItemView
from fewlabel_service.api.bodies import new_router
from fewlabel_service.api.replies import answer_view, view
from fewlabel_service.runtime import runtime_of

router = new_router("project")

_EXCERPT = 240


class MapPoint(ItemView, frozen=True):
    x: float
    y: float
    answered: bool
    label: str | None = Field(None, description='From a person. Absent for "none of these"')
    predicted: str | None = Field(None, description="From the model")
    predicted_none: bool | None = Field(None, description='The model says "none of these"')


class MapReply(BaseModel):
    points: list[MapPoint]


@router.get("/overview")
def overview(request: Request) -> Report:
    """As `fewlabel report --json`. Computed once for each model version and state of the labels."""
    runtime = runtime_of(request)

    def stamp() -> str:
        return f"{runtime.bundle().version} {runtime.served.task.latest_change}"

    return shared(runtime.project, "overview", Report, stamp, lambda: build_report(runtime.model()))


@router.get("/report", response_class=HTMLResponse)
def report(request: Request) -> str:
    """The served model's report, as one page that loads nothing."""
    from fewlabel_learning.evaluation.report.page import render  # Few workers ever need matplotlib.

    return render(runtime_of(request).project, overview(request))


@router.get("/map", response_model=MapReply, response_model_exclude_none=True)
def map_of_pool(request: Request) -> dict[str, Any]:
    """A sample of the pool in the unit square, alike items together. Texts are cut short."""
    model = runtime_of(request).model()
    points: list[dict[str, Any]] = [
        view(each.item, model.bundle.kind)
        | {"text": each.item.text and each.item.text[:_EXCERPT], "metadata": {}}
        | answer_view(each.item)
        | {"x": each.x, "y": each.y, "predicted": each.predicted and each.predicted.label}
        | {"predicted_none": True if each.predicted and not each.predicted.classes else None}
        for each in pool_map(model)
    ]
    return {"points": points}
