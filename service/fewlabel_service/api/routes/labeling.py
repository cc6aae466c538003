"""The label queue and the answers that come back."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from fastapi import Request
from pydantic import BaseModel, Field

from fewlabel_learning.queue import offers
from fewlabel_models.acquisition import STRATEGIES
from fewlabel_models.answers import Answer
from fewlabel_models.errors import InvalidInput
from fewlabel_models.replies import Offers, Outcome, Purpose, Recorded, Suggestion
from fewlabel_service.api.bodies import MAX_ENTRIES, Body, GivenLabel, Ids, Name, OfTask, new_router
from fewlabel_service.api.replies import Count
from fewlabel_service.runtime import runtime_of
from fewlabel_store.items import catalog
from fewlabel_store.labels import history, leases

router = new_router("labeling")

if TYPE_CHECKING:
    Strategy = str
else:
    Strategy = Literal[tuple(STRATEGIES)]


class ByAnnotator(OfTask):
    annotator: Name = history.ANONYMOUS


class NextRequest(ByAnnotator):
    count: int = Field(10, ge=1, le=1000)
    strategy: Strategy = "herding"
    purpose: Purpose | None = Field(None, description="A mix of the three by default")


class Label(Body):
    id: Name
    label: GivenLabel = Field(description='null answers "none of these". Tags are a list')


class LabelsRequest(ByAnnotator):
    labels: list[Label] = Field(max_length=MAX_ENTRIES)
    settle: bool = Field(False, description="Overrule every earlier opinion on these items")
    seen: str | None = Field(None, pattern=r"^[0-9]{1,15}\.\w{1,32}$", description="From `/review`")
    machine: bool = Field(False, description="No person gave them. `annotator` names the source")


class Repeatable(ByAnnotator):
    request_id: Name | None = Field(None, description="A request sent again with it acts once")


class SkipRequest(Repeatable):
    ids: Ids


class ReleaseRequest(ByAnnotator):
    ids: Ids | None = Field(None, description="All of the annotator's leases by default")


class RenewRequest(ByAnnotator):
    ids: Ids


class UndoRequest(Repeatable):
    id: Name | None = Field(None, description="The annotator's latest answer by default")


class Undone(BaseModel):
    id: str


@router.post("/next-to-label", response_model=Offers, response_model_exclude_none=True)
def next_to_label(request: Request, body: NextRequest = NextRequest()) -> dict[str, Any]:
    """Lease the items most worth labeling. Nobody else is offered them until the lease ends."""
    runtime = runtime_of(request)
    model = runtime.model(body.task)
    batch = offers.next_to_label(
        model,
        body.count,
        body.annotator,
        strategy=body.strategy,
        purpose=body.purpose,
        lease_seconds=runtime.settings.lease_seconds,
    )
    shown = [
        offer.item.view(model.bundle.kind)
        | {
            "purpose": offer.purpose,
            "reason": offer.reason,
            "none": offer.none,
            "labels": offer.labels,
            "suggestions": [Suggestion(label=name, confidence=p) for name, p in offer.suggestions],
        }
        for offer in batch.offers
    ]
    return {"items": shown, "state": batch.state, "model_version": model.bundle.version}


@router.post("/labels")
def store_labels(body: LabelsRequest, request: Request) -> Recorded:
    """Store every label or none. The reply comes once they are on disk; a retry counts once."""
    if body.machine and body.settle:
        raise InvalidInput("A machine cannot overrule people. Leave out `settle`.")
    model, who = runtime_of(request).model(body.task), body.annotator
    rows = catalog.find_rows(model.project, [each.id for each in body.labels])
    guesses = {row: guess for row, (guess, _) in model.pseudo_labels(np.array(rows, int)).items()}
    given = [
        history.Given(each.id, Answer.of(each.label, who, machine=body.machine), guesses.get(row))
        for each, row in zip(body.labels, rows, strict=True)
    ]
    return history.record(model.task, given, settle=body.settle, seen=body.seen)


@router.post("/skip")
def skip(body: SkipRequest, request: Request) -> Count:
    """Leave items to the other annotators."""
    history.skip(
        runtime_of(request).project.task(body.task), body.ids, body.annotator, body.request_id
    )
    return Count(count=len(set(body.ids)))


@router.post("/release")
def release(request: Request, body: ReleaseRequest = ReleaseRequest()) -> Count:
    """End leases early, as when an annotator leaves."""
    return Count(
        count=leases.release(runtime_of(request).project.task(body.task), body.annotator, body.ids)
    )


@router.post("/renew")
def renew(body: RenewRequest, request: Request) -> Count:
    """Start the annotator's leases on these items afresh, unless others have them by now."""
    runtime = runtime_of(request)
    task, seconds = runtime.project.task(body.task), runtime.settings.lease_seconds
    return Count(count=leases.renew(task, body.annotator, body.ids, seconds))


@router.post("/undo")
def undo(request: Request, body: UndoRequest = UndoRequest()) -> Undone:
    """Take back a label or a skip. The history keeps both."""
    task = runtime_of(request).project.task(body.task)
    return Undone(id=history.undo(task, body.annotator, body.id, body.request_id))


@router.post("/refit")
def refit_now(request: Request, body: OfTask = OfTask()) -> Outcome:
    """Reply once a head fitted on every acknowledged label is served, or was turned down."""
    runtime = runtime_of(request)
    return runtime.refit(runtime.tasks.of(runtime.project.task(body.task)))
