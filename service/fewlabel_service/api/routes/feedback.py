"""`/feedback`."""

from contextlib import suppress
from typing import Self

import numpy as np
from fastapi import Request
from pydantic import Field, model_validator

from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.errors import FewlabelError, NotFound
from fewlabel_models.replies import FeedbackTaken
from fewlabel_service.api.bodies import GivenLabel, Name, OfTask, OneInput, new_router
from fewlabel_service.runtime import runtime_of
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, feedback

router = new_router("labeling")


class Feedback(OfTask):
    id: Name | None = Field(None, description="The app's own id, or a stored item's")
    input: OneInput | None = Field(None, description="Needed unless the item is stored")
    label: GivenLabel = Field(description='The right answer. null is "none of these"')
    model_version: Name | None = Field(None, description="The version that answered")
    annotator: Name | None = Field(None, description="Who said so")
    request_id: Name | None = Field(None, description="With it, even a late retry acts once")

    @model_validator(mode="after")
    def _of_something(self) -> Self:
        if self.id is None and self.input is None:
            raise ValueError("Give `id` or `input`, or both")
        return self


@router.post("/feedback")
def give_feedback(body: Feedback, request: Request) -> FeedbackTaken:
    """A correction from the app. It replaces earlier feedback, and is never an audit answer."""
    runtime = runtime_of(request)
    model, answer = runtime.model(body.task), Answer.of(body.label, body.annotator)
    item_id, row = _item(model, body)
    stored, trains = feedback.record(model.task, row, answer, body.model_version, body.request_id)
    if stored:
        outcome = _outcome(model, body.model_version, row, answer)
        runtime.instruments.feedback.labels(outcome, model.task.id).inc()
    return FeedbackTaken(id=item_id, stored=stored, trains=trains)


def _item(model: Model, body: Feedback) -> tuple[str, int]:
    project, encoder = model.project, model.bundle.embedder
    if body.input is None:
        try:
            return str(body.id), catalog.find_rows(project, [str(body.id)])[0]
        except NotFound:
            raise NotFound(f"No item has the id {body.id!r}. Send its `input` too.") from None
    content = encoder.modality.from_wire(body.input)
    vectors, item_id = encoder.embed([content]), body.id or catalog.id_of(project, content)
    new = Record("input", content, item_id, labeled_elsewhere=True)
    (outcome,) = add_records(project, encoder.spec.kind, [new], all_or_none=True).outcomes
    model.lineup.first.embedded.keep(np.array([outcome.row]), vectors)
    return str(outcome.id), outcome.row


def _outcome(model: Model, version: str | None, row: int, answer: Answer) -> str:
    with suppress(FewlabelError):  # That version is gone, or had no classifier.
        model = model if version in (None, model.bundle.version) else model.other(str(version))
        found = model.bundle.classify(model.workspace.embedded.vectors(np.array([row])))
        said = {*classes.current_names(model.task, answer.classes)}
        for label in found.labels(model.class_names()):
            return "confirmed" if Answer.of(label).classes == said else "corrected"
    return "unknown"
