"""Embedding for many requests at once. Whatever is waiting shares a run; nothing waits for company.

A large request goes one turn at a time, so that it cannot keep small ones waiting.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fewlabel_learning.embedding.engines import together_or_alone
from fewlabel_models.cores import usable_cores
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import WireInput
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.runtime.bundle import Bundle, read_for
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_service.monitoring.instruments import Instruments

_INLINE_SECONDS = 0.002
"""Work this short is done on the event loop: passing it to a thread and back costs too much."""
_INLINE_ALONE_SECONDS = 0.005
"""The same for a lone turn, which has no rival that could use another core meanwhile."""


@dataclass(frozen=True)
class Embeddings:
    """`classified` has an entry for each classifier given. `seconds` is one core's time."""

    vectors: np.ndarray
    truncated: list[bool]
    tokens: int
    classified: Sequence[Classified] = ()
    seconds: float = 0


@dataclass(frozen=True)
class _Turn:
    """A request's inputs from position `start` on, which fill about `share` of a run."""

    encoder: Encoder
    classifiers: Sequence[Bundle]
    inputs: Sequence[WireInput]
    field: str
    start: int
    share: float
    outcome: asyncio.Future[Embeddings]

    def goes_with(self, other: "_Turn") -> bool:
        own, theirs = ([id(each) for each in turn.classifiers] for turn in (self, other))
        return self.encoder is other.encoder and own == theirs


class Batcher:
    """Call on the event loop only."""

    def __init__(self, instruments: Instruments, max_seconds: float) -> None:
        self._instruments, self._max_seconds = instruments, max_seconds
        # A thread for each core, since one worker may happen to hold every connection.
        self._idle = max(2, usable_cores())
        self._threads = ThreadPoolExecutor(self._idle, "embed")
        self._waiting: deque[_Turn] = deque()
        self._run_seconds = 1.0  # The least that a full run has cost of late.

    async def turns(
        self,
        encoder: Encoder,
        classifiers: Sequence[Bundle],
        inputs: Sequence[WireInput],
        field: str,
    ) -> AsyncIterator[Embeddings]:
        """The embeddings, some rows at a time. An error names its input as `field[position]`."""
        loop, cuts, spent, done = asyncio.get_running_loop(), list(_cuts(encoder, inputs)), 0.0, 0.0
        whole = sum(share for *_, share in cuts)
        for start, end, share in cuts:
            if spent > self._max_seconds / 20 and spent * whole / done > self._max_seconds:
                raise TooLarge(
                    f"These {len(inputs)} inputs would take about {spent * whole / done:.0f} s; "
                    f"the limit is {self._max_seconds:g}. Split the request, or raise "
                    "FEWLABEL_MAX_SECONDS."
                )
            turn = _Turn(
                encoder, classifiers, inputs[start:end], field, start, share, loop.create_future()
            )
            if not self._waiting:
                loop.call_soon(self._dispatch)  # After the other requests that have arrived.
            self._waiting.append(turn)
            yield (found := await turn.outcome)
            spent, done = spent + found.seconds, done + share

    def _dispatch(self) -> None:
        while self._waiting and self._idle:
            batch = [self._waiting.popleft()]
            filled = batch[0].share
            while self._waiting and self._waiting[0].goes_with(batch[0]):
                if filled + self._waiting[0].share > 1:
                    break
                batch.append(self._waiting.popleft())
                filled += batch[-1].share
            brief = _INLINE_SECONDS if len(batch) > 1 else _INLINE_ALONE_SECONDS
            # A small file can take seconds to decode.
            if filled * self._run_seconds <= brief and not batch[0].encoder.modality.is_file:
                _settle(batch, self._embed(batch))
            else:
                self._idle -= 1
                self._threads.submit(self._embed_aside, batch, asyncio.get_running_loop())

    def _embed_aside(self, batch: list[_Turn], loop: asyncio.AbstractEventLoop) -> None:
        loop.call_soon_threadsafe(self._finish, batch, self._embed(batch))

    def _finish(self, batch: list[_Turn], outcomes: Sequence[Embeddings | Exception]) -> None:
        self._idle += 1
        _settle(batch, outcomes)
        self._dispatch()

    def _embed(self, batch: list[_Turn]) -> Sequence[Embeddings | Exception]:
        """An outcome for each turn. One request's failure is never another's."""
        return together_or_alone(self._run, batch, Exception)

    def _run(self, batch: list[_Turn]) -> list[Embeddings]:
        """Prepare, encode and classify the turns together, then give each its own rows."""
        encoder, classifiers = batch[0].encoder, batch[0].classifiers
        started, spent = time.perf_counter(), time.thread_time()
        parts = [_prepare(turn) for turn in batch]
        started = self._instruments.stage_done("prepare", started)
        prepared = [each for part in parts for each in part]
        read, ran = (
            read_for(classifiers, prepared)
            if classifiers
            else ([encoder.run(prepared)], len(prepared))
        )
        if ran < len(prepared):
            self._instruments.by_student.inc(len(prepared) - ran)
        started = self._instruments.stage_done("encode", started)
        found = [each.classify(vectors) for each, vectors in zip(classifiers, read, strict=False)]
        full_run = (time.thread_time() - spent) / sum(turn.share for turn in batch)
        outcomes, end = [], 0
        for turn, part in zip(batch, parts, strict=True):
            rows = slice(end, end := end + len(part))
            truncated, tokens = [each.truncated for each in part], sum(each.tokens for each in part)
            classified = [each.part(rows) for each in found] if len(parts) > 1 else found
            outcomes.append(
                Embeddings(read[0][rows], truncated, tokens, classified, full_run * turn.share)
            )
        if found:
            self._instruments.stage_done("classify", started)
        if ran:
            self._run_seconds = min(full_run * len(prepared) / ran, 1.1 * self._run_seconds)
        return outcomes


def _cuts(encoder: Encoder, inputs: Sequence[WireInput]) -> Iterator[tuple[int, int, float]]:
    """The start, end and share of each turn, judged without decoding anything."""
    cost, start, share = encoder.spec.preprocessing.cost, 0, 0.0
    for end, each in enumerate(inputs, 1):
        share += cost(each) / encoder.run_size
        if share >= 1 or end == len(inputs):
            yield start, end, share
            start, share = end, 0.0


def _prepare(turn: _Turn) -> list[Prepared]:
    encoder, prepared = turn.encoder, []
    for position, each in enumerate(turn.inputs, turn.start):
        try:
            prepared.append(encoder.prepare(encoder.modality.from_wire(each)))
        except (InvalidInput, TooLarge) as error:
            raise type(error)(f"{turn.field}[{position}]: {error}") from None
    return prepared


def _settle(batch: list[_Turn], outcomes: Sequence[Embeddings | Exception]) -> None:
    for turn, outcome in zip(batch, outcomes, strict=True):
        if turn.outcome.cancelled():
            continue
        if isinstance(outcome, Exception):
            turn.outcome.set_exception(outcome)
        else:
            turn.outcome.set_result(outcome)
