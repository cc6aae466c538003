"""What one worker holds: the served model, and what runs and watches it."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from starlette.requests import Request

from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.errors import Conflict
from fewlabel_models.modalities.inputs import WireInput
from fewlabel_models.replies import Drift, Outcome
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_models.runtime.predictions import Prediction, predictions
from fewlabel_service.api.errors import logger
from fewlabel_service.inference.batcher import Batcher, Embeddings
from fewlabel_service.monitoring.capture import Capture
from fewlabel_service.monitoring.instruments import Instruments
from fewlabel_service.monitoring.traffic import Traffic
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.project import Project


class Runtime:
    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.instruments = Instruments()
        self.traffic = Traffic(settings.drift_window, self.instruments)
        self._batcher = Batcher(self.instruments)
        self._alone = Bundle.load(settings.bundle) if settings.bundle else None
        self._served = None if self._alone else ServedModel(Project(settings.project))
        self.capture = Capture(settings.capture) if settings.capture and self._served else None
        if self._served:
            self._served.current()

    @property
    def has_project(self) -> bool:
        return self._served is not None

    @property
    def served(self) -> ServedModel:
        if self._served is None:
            raise Conflict(
                "This server has a model bundle but no project, so it can only predict and "
                "embed. Start it with `fewlabel serve --project DIR` for this route."
            )
        return self._served

    @property
    def project(self) -> Project:
        return self.served.project

    def model(self) -> Model:
        """The served model, or the last good one until `Keeper` has loaded that. Never waits."""
        return self.served.at_hand(_log_failed_load)

    def bundle(self) -> Bundle:
        return self._alone or self.model().bundle

    def drift(self) -> Drift:
        return self.traffic.report(self.traffic.window.read(), self.bundle())

    def refit(self, *, wait: bool = True) -> Outcome:
        return refit(self.served, wait=wait, watch=self.instruments.watch_refit)

    async def classify(
        self, bundle: Bundle, inputs: Sequence[WireInput], top_k: int | None
    ) -> list[Prediction]:
        """Predictions for production traffic, which monitoring and capture get to see."""
        bundle.require_head()
        answers, parts = [], []
        async for turn in self._batcher.turns(bundle.encoder, bundle, inputs, "inputs"):
            assert turn.classified is not None
            parts.append(turn.classified)
            answers += predictions(bundle.manifest.classes, parts[-1], turn.truncated, top_k)
        self.traffic.observe(bundle, parts)  # Only now is it certain that they are served.
        if self.capture:
            unseen = iter(inputs)
            for found in parts:
                self.capture.offer(list(islice(unseen, len(found.top))), found)
        return answers

    async def embed(
        self, encoder: Encoder, inputs: Sequence[WireInput], field: str = "inputs"
    ) -> Embeddings:
        """An error names the input at fault as `field[position]`."""
        turns = [turn async for turn in self._batcher.turns(encoder, None, inputs, field)]
        if len(turns) == 1:
            return turns[0]
        return Embeddings(
            np.concatenate([turn.vectors for turn in turns]),
            [flag for turn in turns for flag in turn.truncated],
            sum(turn.tokens for turn in turns),
        )


def _log_failed_load(model: Model, error: Exception) -> None:
    logger.error("Still serving %s. %s", model.bundle.version, error)


def runtime_of(request: Request) -> Runtime:
    return request.app.state.runtime
