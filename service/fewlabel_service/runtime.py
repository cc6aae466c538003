"""What one worker holds: the served model, and what runs and watches it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from starlette.requests import Request

from fewlabel_learning.embedding.item_filters import ItemFilters
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_learning.versions.served_tasks import ServedTasks
from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.modalities.inputs import WireInput
from fewlabel_models.replies import Drift, Outcome
from fewlabel_models.runtime.bundle import Bundle, load_tasks, of_task
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_models.runtime.predictions import Prediction, TagPrediction, predictions
from fewlabel_service.api.errors import logger
from fewlabel_service.inference.batcher import Batcher, Embeddings
from fewlabel_service.jobs.jobs import Jobs
from fewlabel_service.monitoring.capture import Capture
from fewlabel_service.monitoring.instruments import Instruments
from fewlabel_service.monitoring.shadow import Shadowing
from fewlabel_service.monitoring.traffic import Traffic
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.project import Project


class Answering(NamedTuple):
    """A task's bundle. Monitoring knows the task by `id`, which outlasts a new name."""

    id: int
    bundle: Bundle


class Runtime:
    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.instruments = Instruments()
        self.traffic = cache(partial(Traffic, settings.drift_window, self.instruments))
        self.shadows: dict[int, Shadowing] = {}  # By task. The background jobs fill it.
        self._batcher = Batcher(self.instruments, settings.max_seconds)
        self._alone = load_tasks(settings.bundle) if settings.bundle else []
        self._tasks = None if self._alone else ServedTasks(Project(settings.project))
        self.capture = Capture(settings.capture) if settings.capture and self._tasks else None
        if self._tasks and self.has_model:
            self._tasks.first.current()

    @property
    def has_model(self) -> bool:
        return self._tasks is None or self._tasks.first.registry.stamp() is not None

    @cached_property
    def identity(self) -> str:
        """Tells this project from any other that may come to be served at the same address."""
        own = f"{self.project.folder} {self.project.facts().identity}" if self._tasks else "bundle"
        return hashlib.sha256(own.encode(errors="replace")).hexdigest()[:12]

    @cached_property
    def jobs(self) -> Jobs:
        return Jobs(self.project)

    @property
    def has_project(self) -> bool:
        return self._tasks is not None

    @property
    def tasks(self) -> ServedTasks:
        if self._tasks is None:
            raise Conflict(
                "This server has a model bundle but no project, so it can only predict and "
                "embed. Start it with `fewlabel serve --project DIR` for this route."
            )
        return self._tasks

    @property
    def project(self) -> Project:
        return self.tasks.project

    @cached_property
    def filters(self) -> ItemFilters:
        return ItemFilters(self.project)

    def model(self, task: str | None = None) -> Model:
        """For routes in threads. As `at_hand`, but a new task gets its first version."""
        return at_hand(self.tasks.ready(task))

    def bundle(self, task: str | None = None) -> Bundle:
        return self.answering(task).bundle

    def answering(self, task: str | None = None) -> Answering:
        """For the event loop. It needs no database."""
        if self._alone:
            bundle = of_task(self._alone, task)
            return Answering(
                next(at for at, each in enumerate(self._alone, 1) if each is bundle), bundle
            )
        served = self.tasks.serving(task)
        return Answering(served.task.id, at_hand(served).bundle)

    def everyone(self) -> dict[str, Answering]:
        """Every task that is served, by name."""
        if self._alone:
            names = [each.manifest.task for each in self._alone]
        else:
            names = [each.registry.serving().task for each in self.tasks.with_versions()]
        found = {}
        for name in names:
            with suppress(FewlabelError):  # Removed just now, or damaged.
                found[name] = self.answering(name)
        return found

    def drift(self, task: Answering) -> Drift:
        traffic = self.traffic(task.id)
        return traffic.report(traffic.window.read(), task.bundle)

    def refit(self, served: ServedModel, *, wait: bool = True) -> Outcome:
        return refit(served, wait=wait, watch=partial(self.instruments.watch_refit, served.task.id))

    async def classify(
        self, tasks: Sequence[Answering], inputs: Sequence[WireInput], top_k: int | None
    ) -> list[list[Prediction | TagPrediction]]:
        """Each task's predictions for production traffic, which monitoring and capture get to see.

        Tasks that read the same encoder share its run.
        """
        answers: list[list[Prediction | TagPrediction]] = [[] for _ in tasks]
        parts: list[list[Classified]] = [[] for _ in tasks]
        sharing: dict[Encoder, list[int]] = {}
        for at, each in enumerate(tasks):
            each.bundle.require_head()
            sharing.setdefault(each.bundle.encoder, []).append(at)
        for encoder, places in sharing.items():
            bundles = [tasks[at].bundle for at in places]
            async for turn in self._batcher.turns(encoder, bundles, inputs, "inputs"):
                for at, bundle, found in zip(places, bundles, turn.classified, strict=True):
                    parts[at].append(found)
                    answers[at] += predictions(
                        bundle.manifest.classes, found, turn.truncated, top_k
                    )
        # Only now is it certain that they are served.
        for task, own in zip(tasks, parts, strict=True):
            self.traffic(task.id).observe(task.bundle, own)
            if shadowing := self.shadows.get(task.id):
                shadowing.offer(inputs, own, task.bundle.manifest.classes)
        if self.capture:
            self.capture.offer(
                inputs, np.all([np.concatenate([p.sure for p in own]) for own in parts], 0)
            )
        return answers

    async def embed(
        self, encoder: Encoder, inputs: Sequence[WireInput], field: str = "inputs"
    ) -> Embeddings:
        """An error names the input at fault as `field[position]`."""
        turns = [turn async for turn in self._batcher.turns(encoder, (), inputs, field)]
        if len(turns) == 1:
            return turns[0]
        return Embeddings(
            np.concatenate([turn.vectors for turn in turns]),
            [flag for turn in turns for flag in turn.truncated],
            sum(turn.tokens for turn in turns),
        )


def at_hand(served: ServedModel) -> Model:
    """The served model, or the last good one until `Keeper` has loaded that. Never waits."""
    return served.at_hand(_log_failed_load)


def _log_failed_load(model: Model, error: Exception) -> None:
    logger.error("Still serving %s. %s", model.bundle.version, error)


def runtime_of(request: Request) -> Runtime:
    return request.app.state.runtime
