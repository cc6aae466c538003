"""A model bundle in this process: no server, no project, no torch."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fewlabel.client.inputs import Given, blaming, listed_inputs
from fewlabel.client.results import Embeddings, Prediction, TagPrediction, with_version
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Kind
from fewlabel_models.replies import Reasons
from fewlabel_models.runtime.bundle import load_tasks, of_task
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_models.runtime.predictions import predictions
from fewlabel_models.runtime.words import moving_words

_ROWS_AT_ONCE = 1024


class Model:
    """Answers as a server with the same bundle would. Safe to share between threads.

    `folder` comes from `fewlabel models export DIR`. Each input is run on `threads` cores.
    `task` names one of the bundle's `tasks`, and is the first by default.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, task: str | None = None, threads: int = 1
    ) -> None:
        bundles = load_tasks(Path(folder), threads=threads)
        self._bundle, self._embedder = of_task(bundles, task), bundles[0].embedder
        self.tasks: tuple[str, ...] = tuple(each.manifest.task for each in bundles)
        self.kind: Kind = self._bundle.kind
        self.classes: tuple[str, ...] = tuple(self._bundle.manifest.classes)
        self.model_version: str = self._bundle.version
        self.encoder_version: str = self._embedder.spec.version
        self.dimensions: int = self._embedder.spec.dimensions

    def predict(
        self, inputs: Iterable[Given] | Given, *, top_k: int | None = None, reasons: bool = False
    ) -> list[Prediction | TagPrediction]:
        """One prediction for each input, listing `top_k` classes or all.

        A bundle holds no items, so its `reasons` are words alone.
        """
        if top_k is not None and top_k < 1:
            raise InvalidInput(f"top_k is {top_k}. Pass 1 or more, or None for every class.")
        self._bundle.require_head()
        inputs = listed_inputs(self.kind, inputs)
        embedded, answers = self._through(self._bundle.reader, inputs), []
        for start in range(0, len(embedded.vectors), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            found = self._bundle.classify(embedded.vectors[part])
            answers += predictions(self.classes, found, embedded.truncated[part], top_k)
        replies = [dict(vars(each)) for each in answers]
        for fields, given in zip(replies, inputs if reasons else (), strict=False):
            content = self._bundle.encoder.modality.from_python(given)
            fields["reasons"] = Reasons(words=moving_words(self._bundle, content))
        return [with_version(each, self.model_version) for each in replies]

    def embed(self, inputs: Iterable[Given] | Given) -> Embeddings:
        return self._through(self._embedder, inputs)

    def _through(self, encoder: Encoder, inputs: Iterable[Given] | Given) -> Embeddings:
        given = listed_inputs(self.kind, inputs)
        vectors, truncated = np.empty((len(given), encoder.spec.dimensions), np.float32), []
        for start in range(0, len(given), size := encoder.modality.chunk):
            prepared = []
            for position, value in enumerate(given[start : start + size], start):
                with blaming("inputs", position):
                    prepared.append(encoder.prepare(encoder.modality.from_python(value)))
            vectors[start : start + size] = encoder.run(prepared)
            truncated += [each.truncated for each in prepared]
        return Embeddings(vectors, truncated, encoder.spec.version)
