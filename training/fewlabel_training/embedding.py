"""Passing a project's items through an encoder, each once, on every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from fewlabel_models.cores import usable_cores
from fewlabel_models.encoder import Encoder
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.inputs import Kind
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store import items
from fewlabel_store.project import Project
from fewlabel_store.vectors import VectorFile

A = TypeVar("A")
B = TypeVar("B")

CHUNK: dict[Kind, int] = {"text": 128, "image": 16, "vector": 4096}
"""Inputs in one piece of work: about a second's worth, which is all that a kill can lose."""


def in_parallel(work: Callable[[A], B], chunks: Iterable[A], threads: int) -> Iterator[B]:
    """`map` on threads, in order, reading only a little ahead."""
    with ThreadPoolExecutor(threads) as executor:
        running: deque[Future[B]] = deque()
        for chunk in chunks:
            running.append(executor.submit(work, chunk))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def chunks_of(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


class EmbeddedItems:
    """A project's items as one encoder sees them."""

    def __init__(self, project: Project, encoder: Encoder) -> None:
        self.project = project
        self.encoder = encoder
        self.file = VectorFile(project, encoder.spec.version, encoder.spec.dimensions)

    def fill(
        self, rows: np.ndarray, progress: Progress = SILENT, *, threads: int | None = None
    ) -> np.ndarray:
        """Embed the rows that have no vector yet. Returns which of `rows` now have one."""
        missing = np.sort(rows[~self.file.has(rows)])
        if len(missing):
            chunks = chunks_of(missing, CHUNK[self.encoder.spec.kind])
            with progress.stage("Embedding items", len(missing)) as advance:
                for count, refusals in in_parallel(self._embed, chunks, threads or usable_cores()):
                    for refusal in refusals:
                        progress.note(refusal)
                    advance(count)
        return self.file.has(rows)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """The vectors of those of `rows` that can be embedded."""
        return self.file.read(rows[self.fill(rows)])

    def _embed(self, rows: np.ndarray) -> tuple[int, list[str]]:
        vectors, refusals = {}, []
        for row, content in sorted(items.inputs(self.project, rows).items()):
            try:
                vectors[row] = self.encoder.embed([content])[0]
            except (InvalidInput, TooLarge) as error:
                for item in items.describe(self.project, [row]).values():
                    refusals.append(f"Item {item.id!r} is left out: {error}")
        self.file.write(np.array(list(vectors), np.int64), np.array(list(vectors.values())))
        return len(rows), refusals
