"""From the values that Python programs hold to the inputs that a model reads."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Kind, modality_of

Given: TypeAlias = str | bytes | os.PathLike | Image.Image | Sequence[float] | np.ndarray
"""A text; an image as a path, a file's bytes or a PIL image; or a vector."""
Name: TypeAlias = str | int
"""An id or a label. The number 1 and the string "1" are the same name."""
Scalar: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class NewItem:
    """An input for `Client.add`, with what is known about it."""

    input: Given
    id: Name | None = None
    label: Name | list[Name] | None = None
    group: Name | None = None
    metadata: Mapping[str, Scalar | None] = field(default_factory=dict)


def listed(values: Any) -> list[Any]:
    """A batch as a list. One text, image or vector on its own is a batch of one."""
    if isinstance(values, Mapping | Set):
        raise InvalidInput(f"Got a {type(values).__name__}. Pass a list, which has an order.")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    # Iterating over a data frame would give its column names.
    return list(np.asarray(values) if getattr(values, "ndim", 1) == 2 else values)


def listed_inputs(kind: Kind, values: Any) -> list[Any]:
    found = listed(values)
    lone = modality_of(kind).is_numbers and found and isinstance(found[0], Real)
    return [found] if lone else found


@contextmanager
def blaming(name: str, position: int) -> Iterator[None]:
    """Say which input is at fault, as the server does."""
    try:
        yield
    except (InvalidInput, TooLarge) as error:
        raise type(error)(f"{name}[{position}]: {error}") from None
