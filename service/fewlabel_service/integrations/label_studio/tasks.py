"""Label Studio's tasks as a model's inputs, and the predictions made for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from fewlabel_learning.versions.served import Model
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input, Kind, modality_of
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.classified import Classified
from fewlabel_service.api.errors import logger
from fewlabel_service.integrations.label_studio.config import Question, find_questions
from fewlabel_service.integrations.label_studio.images import Images
from fewlabel_service.runtime import Runtime, at_hand
from fewlabel_store.files.sources.records import label_text
from fewlabel_store.items.copies import recognize
from fewlabel_store.labels.classes import canonical_names, current_names


class Task(BaseModel):
    id: int | None = None
    data: dict[str, Any]

    @property
    def item_id(self) -> str | None:
        """The user's own id, if it was imported with the task."""
        value = self.data.get("id")
        return label_text(value) if isinstance(value, str | int | float) else None

    def content(self, question: Question, kind: Kind, images: Images) -> Input:
        shown, modality = question.shown(self.data), modality_of(kind)
        if modality.is_file and not shown.startswith("data:"):
            return images.fetch(shown)
        return modality.from_wire(shown)


def predict_tasks(runtime: Runtime, tasks: Sequence[Task], config: str) -> list[Any]:
    """One entry for each task: its prediction, or an empty list, which stores nothing."""
    served, first = runtime.everyone(), runtime.bundle()
    results: list[Any] = [[] for _ in tasks]
    with Images(runtime.settings) as images:
        for name, question in find_questions(
            config, first.kind, list(served), first.manifest.classes
        ).items():
            model = at_hand(runtime.tasks.serving(name)) if runtime.has_project else None
            if (bundle := model.bundle if model else served[name].bundle).head is None:
                continue
            choices = _choices(question, bundle.manifest.classes, model)
            for at, task in enumerate(tasks):
                if (found := _classified(bundle, model, task, question, images)) is None:
                    continue
                if given := list(filter(None, ([*choices, None][c] for c in found.given()[1]))):
                    entry = results[at] or {
                        "model_version": bundle.version,
                        "score": 1.0,
                        "result": [],
                    }
                    entry["score"] = min(entry["score"], float(found.certainty[0]))
                    entry["result"].append(question.result(given))
                    results[at] = entry
    return results


def _classified(
    bundle: Bundle, model: Model | None, task: Task, question: Question, images: Images
) -> Classified | None:
    try:
        vector = _vector(bundle, model, task.content(question, bundle.kind, images), task.item_id)
    except (InvalidInput, TooLarge) as error:
        logger.warning("Label Studio task %s gets no prediction. %s", task.id, error)
        return None
    return None if vector is None else bundle.classify(vector)


def _vector(
    bundle: Bundle, model: Model | None, content: Input, item_id: str | None
) -> np.ndarray | None:
    """(1, dimensions). None for a reserved item: a suggestion would sway its audit label."""
    if model is not None and (item := recognize(model.project, content, item_id)):
        if item.reserved:
            return None
        if len(stored := model.workspace.embedded.vectors(np.array([item.row]))):
            return stored
    return bundle.encoder.embed([content])


def _choices(question: Question, classes: list[str], model: Model | None) -> list[str | None]:
    """What Label Studio stores for each class, or None if it does not offer that class."""

    def today(names: Sequence[str]) -> list[str]:
        return current_names(model.task, names) if model else list(names)

    if model:
        classes = model.class_names()
    if not question.choices:
        return list(classes)
    shown = canonical_names(today(list(question.choices.values())), classes)
    stored = dict(zip(reversed(shown), reversed(question.choices), strict=True))
    return [stored.get(name) for name in classes]
