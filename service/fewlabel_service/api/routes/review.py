"""Labels that deserve a second look. `/labels` with `settle` takes them off both lists."""

from typing import Annotated, Any

from fastapi import Query, Request

from fewlabel_learning.evaluation.report.mistakes import Suspect, likely_mistakes
from fewlabel_learning.evaluation.shared_results import shared
from fewlabel_learning.fitting.material import gather
from fewlabel_learning.versions.served import Model
from fewlabel_models.replies import Review
from fewlabel_service.api.bodies import TaskQuery, new_router
from fewlabel_service.runtime import runtime_of
from fewlabel_store.items import catalog
from fewlabel_store.labels import history
from fewlabel_store.labels.snapshot import snapshot

router = new_router("labeling")


@router.get("/review", response_model=Review, response_model_exclude_unset=True)
def review(
    request: Request, limit: Annotated[int, Query(ge=1, le=1000)] = 50, task: TaskQuery = None
) -> dict[str, Any]:
    """Items that people disagree on, and unsettled labels that the other labels contradict."""
    model = runtime_of(request).model(task)
    seen = history.sitting(model.task)
    suspects, kind = _suspects(model), model.bundle.kind
    disputes = history.disputes(model.task, limit)
    closed = history.settled(model.task, [each.row for each in suspects]) | disputes.keys()
    suspects = [each for each in suspects if each.row not in closed][:limit]
    found = catalog.describe(model.task, [*disputes, *(each.row for each in suspects)])
    mistakes: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for each in suspects:
        if (item := found.get(each.row)) and item.answer and item.answer.label == each.label:
            mistakes[{type(each.label), type(each.suggestion)} != {str}].append(
                item.view(kind)
                | {"label": each.label, "annotator": item.answer.annotator}
                | {"suggestion": {"label": each.suggestion, "confidence": each.confidence}}
            )
    return {
        "disputes": [
            item.view(kind)
            | {"label": item.answer.label}
            | {"opinions": {who: each.label for who, each in opinions.items()}}
            for row, opinions in disputes.items()
            if (item := found.get(row)) and item.answer
        ],
        "seen": seen,
        "mistakes": mistakes[False],
        "none_mistakes": mistakes[True],
    }


def _suspects(model: Model) -> list[Suspect]:
    settings = model.provenance.origin.settings

    def stamp() -> str:
        return f"{model.bundle.encoder.spec.version} {model.task.revision}"

    def compute() -> list[Suspect]:
        material = gather(model.workspace, snapshot(model.task), transductive=settings.transductive)
        return likely_mistakes(material, len(material.training))

    return shared(model.task, "mistakes", list[Suspect], stamp, compute)
