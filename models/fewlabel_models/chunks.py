"""Cutting a long run of values into pieces of bounded size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # `fewlabel status` comes by here, and imports nothing heavy.
    import numpy as np

T = TypeVar("T")


def batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def chunks_of(rows: "np.ndarray", size: int) -> Iterator["np.ndarray"]:
    """As `batches`, for an array: the pieces are views of it."""
    return (rows[start : start + size] for start in range(0, len(rows), size))
