"""What one worker holds: the served model, and the threads that run it."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pybase64
from starlette.requests import Request

from fewlabel_models.bundle import Bundle
from fewlabel_models.cores import usable_cores
from fewlabel_models.encoder import Encoder
from fewlabel_models.errors import Conflict, FewlabelError, InvalidInput, TooLarge
from fewlabel_models.inputs import Input, Kind
from fewlabel_models.preprocessing import Prepared
from fewlabel_service.monitoring.capture import Capture
from fewlabel_service.monitoring.instruments import Instruments
from fewlabel_service.monitoring.traffic import DriftReport, Traffic
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.project import Project
from fewlabel_store.sources.records import checked_text
from fewlabel_training.publishing import Outcome, refit
from fewlabel_training.workspace import Model, ServedModel

logger = logging.getLogger("fewlabel")

WireInput = str | list[float]

_INLINE_CHARACTERS = 600
"""One text this short is answered sooner than a thread could be handed it and heard from."""
_TURN = {"text": 8, "image": 1, "vector": 256}
"""Inputs embedded before another request gets a turn."""


@dataclass(frozen=True)
class Embeddings:
    vectors: np.ndarray
    truncated: list[bool]
    tokens: int


class Runtime:
    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.instruments = Instruments()
        self.traffic = Traffic(settings.drift_window, self.instruments)
        self._threads = ThreadPoolExecutor(usable_cores(), "embed")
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
        """The served model. If a new version cannot be loaded, the last good one."""
        served = self.served
        try:
            return served.current()
        except (FewlabelError, OSError) as error:
            if served.loaded is None:
                raise
            logger.error("Still serving %s. %s", served.loaded.bundle.version, error)
            return served.loaded

    def bundle(self) -> Bundle:
        return self._alone or self.model().bundle

    def drift(self) -> DriftReport:
        return self.traffic.report(self.traffic.window.read(), self.bundle())

    def refit(self, *, wait: bool = True) -> Outcome:
        return refit(self.served, wait=wait, watch=self.instruments.watch_refit)

    def check_count(self, inputs: int) -> None:
        if inputs > (limit := self.settings.max_inputs):
            raise TooLarge(f"Got {inputs} inputs; the limit is {limit}. Split the request.")

    async def embed(
        self, encoder: Encoder, inputs: Sequence[WireInput], field: str = "inputs"
    ) -> Embeddings:
        """An error names the input at fault as `field[position]`."""
        self.check_count(len(inputs))
        kind = encoder.spec.kind
        if len(inputs) == 1 and kind != "image" and len(inputs[0]) <= _INLINE_CHARACTERS:
            turns = [self._embed_turn(encoder, inputs, 0, field)]
        else:
            # One turn at a time, so that a large request cannot keep small ones waiting.
            loop, size, turns = asyncio.get_running_loop(), _TURN[kind], []
            for start in range(0, len(inputs), size):
                work = (encoder, inputs[start : start + size], start, field)
                turns.append(await loop.run_in_executor(self._threads, self._embed_turn, *work))
        prepared = [each for turn in turns for each in turn[1]]
        return Embeddings(
            np.concatenate([vectors for vectors, _ in turns]),
            [truncated for truncated, _ in prepared],
            sum(tokens for _, tokens in prepared),
        )

    def _embed_turn(
        self, encoder: Encoder, inputs: Sequence[WireInput], start: int, field: str
    ) -> tuple[np.ndarray, list[tuple[bool, int]]]:
        prepared: list[Prepared] = []
        started = time.perf_counter()
        for position, each in enumerate(inputs, start):
            try:
                prepared.append(encoder.prepare(from_wire(encoder.spec.kind, each)))
            except (InvalidInput, TooLarge) as error:
                raise type(error)(f"{field}[{position}]: {error}") from None
        started = self.instruments.stage_done("prepare", started)
        vectors = encoder.run(prepared)
        self.instruments.stage_done("encode", started)
        return vectors, [(each.truncated, each.tokens) for each in prepared]


def runtime_of(request: Request) -> Runtime:
    return request.app.state.runtime


def from_wire(kind: Kind, value: WireInput) -> Input:
    """An image arrives as base64 or as a data URL."""
    if isinstance(value, list):
        with np.errstate(over="ignore"):  # The encoder refuses the infinities.
            return np.array(value, np.float32)
    if kind != "image":
        return checked_text(value)
    encoded = value.partition(",")[2] if value.startswith("data:") else value
    try:
        return pybase64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise InvalidInput(
            "This model reads images, and this is not base64. Send the file's bytes as base64, "
            "as a data URL or as a multipart upload; the server fetches no URL or path."
        ) from None
