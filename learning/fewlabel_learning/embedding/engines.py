"""Passing chunks of inputs through an encoder: what is done to a chunk, and where it is done."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from fewlabel_models.cores import usable_cores
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.runtime.encoder import Encoder

A = TypeVar("A")
B = TypeVar("B")
E = TypeVar("E", bound=Exception)


@dataclass(frozen=True)
class Encoded:
    """`refusals` gives the reason for each unusable input, by its position in the chunk.

    `vectors` and `truncated` have a row for each of the other inputs, in order.
    """

    vectors: np.ndarray
    truncated: list[bool]
    refusals: dict[int, str]


def encode(encoder: Encoder, inputs: Sequence[Input]) -> Encoded:
    """Embed a chunk in one call. An unusable input costs its own row and no other."""
    usable: dict[int, Prepared] = {}
    refusals = {}
    for at, each in enumerate(inputs):
        try:
            usable[at] = encoder.prepare(each)
        except (InvalidInput, TooLarge) as error:
            refusals[at] = str(error)
    outcomes = together_or_alone(encoder.run, list(usable.values()), InvalidInput) if usable else []
    rows, truncated = [], []
    for at, outcome in zip(usable, outcomes, strict=True):
        if isinstance(outcome, InvalidInput):
            refusals[at] = str(outcome)
        else:
            rows.append(outcome)
            truncated.append(usable[at].truncated)
    vectors = np.array(rows, np.float32).reshape(len(rows), encoder.spec.dimensions)
    return Encoded(vectors, truncated, dict(sorted(refusals.items())))


def together_or_alone(
    run: Callable[[list[A]], Iterable[B]], batch: list[A], failure: type[E]
) -> list[B | E]:
    """An outcome for each member. If the batch fails, each runs alone and has its own failure."""
    try:
        return list(run(batch))
    except failure as error:
        if len(batch) == 1:
            return [error]
    return [together_or_alone(run, [each], failure)[0] for each in batch]


class Engine(Protocol):
    """Where `encode` runs. Reading inputs and writing results stay with the caller."""

    def encode(
        self, encoder: Encoder, chunks: Iterable[tuple[A, Sequence[Input]]]
    ) -> Iterator[tuple[A, Encoded]]:
        """Results in the order of `chunks`, each with its tag. Reads only a little ahead."""


@dataclass(frozen=True)
class Threads:
    """The engine with nothing to start: this process, by default on every core."""

    count: int | None = None

    def encode(
        self, encoder: Encoder, chunks: Iterable[tuple[A, Sequence[Input]]]
    ) -> Iterator[tuple[A, Encoded]]:
        return in_parallel(
            lambda chunk: (chunk[0], encode(encoder, chunk[1])),
            chunks,
            self.count,
        )


LOCAL = Threads()


def in_parallel(
    work: Callable[[A], B], chunks: Iterable[A], threads: int | None = None
) -> Iterator[B]:
    """`map` on threads, one for each core by default: in order, reading only a little ahead."""
    threads = threads or usable_cores()
    with ThreadPoolExecutor(threads) as executor:
        running: deque[Future[B]] = deque()
        for chunk in chunks:
            running.append(executor.submit(work, chunk))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
