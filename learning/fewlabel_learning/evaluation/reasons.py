"""Why a model answers as it does."""

from collections.abc import Sequence

from fewlabel_learning.versions.served import Model
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.replies import Neighbour, Reasons
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.words import moving_words
from fewlabel_store.items import catalog

_NEAREST = 3


def reasons_for(bundle: Bundle, inputs: Sequence[Input], model: Model | None) -> list[Reasons]:
    """Without its project's `model`, they hold nothing but the inputs' own words."""
    nearest = _nearest(model, inputs) if model and inputs else [[] for _ in inputs]
    return [
        Reasons(nearest=found, words=moving_words(bundle, each))
        for each, found in zip(inputs, nearest, strict=True)
    ]


def _nearest(model: Model, inputs: Sequence[Input]) -> list[list[Neighbour]]:
    space, rows = model.workspace, catalog.answered_rows(model.task, pool_only=True)
    file, kind = space.embedded.file, model.bundle.kind
    found = file.nearest(space.encoder.embed(inputs), _NEAREST, rows[file.has(rows)])
    items = catalog.describe(model.task, found.indices.ravel())
    return [
        [
            Neighbour(**item.view(kind), label=item.answer.label, score=min(1, score))
            for item, score in zip(map(items.get, near), scores, strict=True)
            if item and item.answer
        ]
        for near, scores in zip(found.indices.tolist(), found.similarities.tolist(), strict=True)
    ]
