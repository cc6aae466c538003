"""A model version joined to its project, and following the one that is served."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabel_learning.fitting.lineup import Lineup, Shelf, lineup_of
from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.fitting.students import guesses_for
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.answers import Answer
from fewlabel_models.errors import FewlabelError
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_store.labels.classes import model_names
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Model:
    """Head, encoder and vectors in one object, so that they can only switch together."""

    stored: Bundle
    names: list[str] | None  # What its classes are called instead.
    lineup: Lineup
    task: Task

    @cached_property
    def workspace(self) -> Workspace:
        """Of the encoder that the head reads."""
        return self.lineup.workspace(self.stored.encoder)

    @cached_property
    def bundle(self) -> Bundle:
        return self.stored.renamed(self.names) if self.names else self.stored

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.bundle.manifest)

    @property
    def project(self) -> Project:
        return self.lineup.project

    def column_names(self) -> list[str]:
        """What each of the head's columns is called today, after any renames and merges."""
        return model_names(self.task, self.stored.manifest)

    def class_names(self) -> list[str]:
        """The same for each of the bundle's classes."""
        return list(dict(zip(self.bundle.names, self.column_names(), strict=False)).values())

    def with_todays_classes(self) -> "Model":
        return replace(self, names=self.column_names())

    def other(self, version: str) -> "Model":
        """Another of the task's versions, with today's classes. It shares the loaded encoders."""
        shelf = self.lineup.shelf
        stored = Bundle.load(
            Registry(self.project, self.task).folder(version), reuse=shelf.encoders
        )
        return Model(stored, None, lineup_of(stored, shelf), self.task).with_todays_classes()

    def as_served(self, rows: np.ndarray) -> np.ndarray:
        """The vectors that the head would read if these embedded items were sent to it."""
        vectors = self.workspace.embedded.file.read(rows)
        if cascade := self.stored.cascade:
            return cascade.instead(guesses_for(self.workspace, cascade.student, rows), vectors)
        return vectors

    def pseudo_labels(self, rows: np.ndarray) -> dict[int, tuple[Answer, float]]:
        """The answer and its probability, for those of `rows` that the model is sure of."""
        file = self.workspace.embedded.file
        rows = rows[file.has(rows)]
        if self.bundle.head is None or not len(rows):
            return {}
        found = self.bundle.classify(file.read(rows))
        labels, certainty = found.labels(self.class_names()), found.certainty.tolist()
        return {
            int(rows[at]): (Answer.of(labels[at], machine=True), certainty[at])
            for at in np.flatnonzero(found.sure)
        }


class ServedModel:
    """Follows a task's served version, at the cost of one `stat` when nothing changed."""

    def __init__(
        self, project: Project, task: Task | None = None, shelf: Shelf | None = None
    ) -> None:
        self.project, self.shelf = project, shelf or Shelf(project)
        self.registry = Registry(project, task)
        self.task = self.registry.task
        self._latest: tuple[object, Model | None] = (None, None)  # With the registry's stamp.
        self._put_off: object = None  # The stamp of a change that `at_hand` did not take up.
        self._loading = threading.Lock()

    def current(self) -> Model:
        """The served version, however long it takes to load. A failure is never remembered."""
        with self._loading:
            return self._follow(any_encoder=True)

    def at_hand(self, report: Callable[[Model, Exception], None]) -> Model:
        """For the event loop: takes up a new head at once, and leaves a new encoder to `current`.

        If the served version cannot be loaded, `report` is told once, and the last good one stays.
        """
        stamp = self.registry.stamp()
        seen, model = self._latest
        if model is not None and stamp in (seen, self._put_off):
            return model
        try:
            return self._follow(any_encoder=False)
        except (FewlabelError, OSError) as error:
            if model is None:
                raise
            self._put_off = stamp
            report(model, error)
            return model

    def _follow(self, *, any_encoder: bool) -> Model:
        (seen, model), stamp = self._latest, self.registry.stamp()
        if model is not None and stamp == seen:
            return model
        state = self.registry.serving()
        folder = self.registry.folder(state.require_current())
        loaded = {each.spec.version: each for each in self.shelf.encoders}
        if model is not None and folder == model.stored.folder:
            stored, lineup = model.stored, model.lineup
        elif any_encoder or not model or read_manifest(folder).encoder_places.keys() <= set(loaded):
            stored = Bundle.load(folder, reuse=loaded.values())
            lineup = lineup_of(stored, self.shelf)
        else:
            self._put_off = stamp
            return model
        model = Model(stored, state.names, lineup, self.task)
        self._latest = stamp, model
        return model
