"""Label Studio's webhook events, applied to the project's labels."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, FailFast, Field

from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input
from fewlabel_service.integrations.label_studio.config import find_questions
from fewlabel_service.integrations.label_studio.images import Images
from fewlabel_service.integrations.label_studio.tasks import Task
from fewlabel_service.runtime import Runtime
from fewlabel_store.files.annotations import TASK_NUMBER, Annotation
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items.catalog import content_hash
from fewlabel_store.items.copies import recognize
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history, tasks

SAVED = ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_UPDATED")
DELETED = ("ANNOTATION_DELETED", "ANNOTATIONS_DELETED")

_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class SentAnnotation(Annotation):
    id: int
    task: int | None = None

    @property
    def annotator(self) -> str:
        number = self.user.get("id")
        return f"label-studio:{number}" if isinstance(number, int) else "label-studio"


class StudioProject(BaseModel):
    label_config: str = ""
    created_at: str = Field("", max_length=100)


class Event(BaseModel):
    action: str
    project: StudioProject | None = None
    annotations: Annotated[list[SentAnnotation], FailFast(), _OneOrMany] = Field(
        [], validation_alias=AliasChoices("annotation", "annotations")
    )
    task: Annotated[list[Task], FailFast(), _OneOrMany] = []

    def external_id(self, annotation: SentAnnotation) -> str:
        """Another Label Studio counts from 1 again, but made its project at another moment."""
        return f"label-studio:{annotation.id}:{self.project.created_at if self.project else ''}"

    def task_of(self, annotation: SentAnnotation) -> Task:
        for task in self.task:
            if task.id == annotation.task or (len(self.task) == 1 and annotation.task is None):
                return task
        raise InvalidInput("The event lacks its task. Turn on the webhook's Send payload.")


@dataclass
class Applied:
    """Counts of labels. `added` counts the items that were new to the project."""

    stored: int = 0
    withdrawn: int = 0
    added: int = 0


def apply_event(runtime: Runtime, event: Event) -> Applied:
    """Every change is on disk on return. If an annotation fails, the others are still applied."""
    if not event.annotations or (event.project is None and event.action in SAVED):
        raise InvalidInput("The event lacks its payload. Turn on the webhook's Send payload.")
    every = tasks.every(runtime.project)
    if event.project is None or event.action in DELETED:
        ids = list(map(event.external_id, event.annotations))
        return Applied(withdrawn=sum(history.withdraw(each, ids) for each in every))

    kind, names = runtime.bundle().kind, [each.name for each in classes.summaries(every[0])]
    questions = find_questions(event.project.label_config, kind, [e.name for e in every], names)
    applied, failures = Applied(), []
    with Images(runtime.settings) as images:
        for (name, question), annotation in product(questions.items(), event.annotations):
            model, external_id = runtime.model(name), event.external_id(annotation)
            try:
                if (label := question.answer(annotation, model.task.kind)) is None:
                    applied.withdrawn += history.withdraw(model.task, [external_id])
                    continue
                task = event.task_of(annotation)
                item_id, guess = _item(model, task, task.content(question, kind, images), applied)
                answer = Answer.of(label, annotation.annotator)
                given = history.Given(item_id, answer, guess, external_id)
                applied.stored += history.record(model.task, [given]).stored
            except (InvalidInput, TooLarge) as error:
                failures.append(type(error)(f"Annotation {annotation.id}: {error}"))
    if failures:
        raise failures[0]
    return applied


def _item(model: Model, task: Task, content: Input, applied: Applied) -> tuple[str, Answer | None]:
    """The id of the task's item, which is added if need be, and its pseudo-label."""
    project, encoder = model.project, model.bundle.embedder
    if item := recognize(project, content, task.item_id):
        guess = model.pseudo_labels(np.array([item.row])).get(item.row)
        return item.id, guess[0] if guess else None
    vectors = encoder.embed([content])
    for item_id in (task.item_id, None, f"label-studio-{content_hash(content)}"):  # First free.
        record = Record("The task", content, item_id, metadata={TASK_NUMBER: task.id})
        # Never reserved: the annotator may have been shown a prediction.
        outcome = add_records(project, encoder.spec.kind, [record], split="pool").outcomes[0]
        if outcome.status != "rejected":
            model.lineup.first.embedded.keep(np.array([outcome.row]), vectors)
            applied.added += outcome.status == "added"
            return str(outcome.id), None
    raise InvalidInput(str(outcome.note))
