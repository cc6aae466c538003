"""Splitting one call into requests that a server accepts."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import orjson

from fewlabel.connection import to_json
from fewlabel.inputs import blaming
from fewlabel_models.errors import FewlabelError

_POSITION = re.compile(r"(^\w+\[|\(entry )(\d+)(?=[\])])")


@dataclass(frozen=True)
class Batch:
    """`start` is the position of the first of `entries` in the whole call."""

    start: int
    entries: list[orjson.Fragment]

    @contextmanager
    def counting_from_start(self) -> Iterator[None]:
        """The server numbers an entry within its request; the caller knows it by the call."""
        try:
            yield
        except FewlabelError as error:
            moved = _POSITION.sub(lambda m: f"{m[1]}{int(m[2]) + self.start}", str(error), 1)
            error.args = (moved,)
            raise


def batches(
    name: str, values: Sequence[Any], to_wire: Callable[[Any], Any], count: int, size: float
) -> Iterator[Batch]:
    """At most `count` entries and `size` bytes of JSON each; a larger entry goes alone.

    Values are converted as they are needed, so only one batch of images is in memory.
    """
    batch, used = Batch(0, []), 0
    for position, value in enumerate(values):
        with blaming(name, position):
            entry = to_json(to_wire(value))
        if batch.entries and (len(batch.entries) >= count or used + len(entry) > size):
            yield batch
            batch, used = Batch(position, []), 0
        batch.entries.append(orjson.Fragment(entry))
        used += len(entry) + 1
    if batch.entries:
        yield batch
