"""From the values that Python programs hold to the inputs that a model reads."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input, Kind

Given: TypeAlias = str | bytes | os.PathLike | Image.Image | Sequence[float] | np.ndarray
"""A text; an image as a path, a file's bytes or a PIL image; or a vector."""
Name: TypeAlias = str | int
"""An id or a label. The number 1 and the string "1" are the same name."""
Scalar: TypeAlias = str | int | float | bool

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_WANTED: dict[Kind, str] = {
    "text": "a str",
    "image": "a path, a file's bytes or a PIL image",
    "vector": "a flat list or array of finite numbers",
}


@dataclass(frozen=True)
class NewItem:
    """An input for `Client.add`, with what is known about it."""

    input: Given
    id: Name | None = None
    label: Name | None = None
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
    return [found] if kind == "vector" and found and isinstance(found[0], Real) else found


def model_input(kind: Kind, value: Any) -> Input:
    """A str is a path only to an image model, and only an image model has files read for it."""
    if kind == "text" and isinstance(value, str):
        return value
    if kind == "image":
        if isinstance(value, bytes | bytearray):
            return bytes(value)
        if isinstance(value, Image.Image):
            return _lossless(value)
        if isinstance(value, str | os.PathLike):
            return _read(Path(value))
    if kind == "vector":
        try:
            with np.errstate(over="ignore"):
                vector = np.array(value, np.float32)
        except (TypeError, ValueError, OverflowError):
            pass
        else:
            if vector.ndim == 1 and np.isfinite(vector).all():
                return vector
    raise InvalidInput(f"This model reads {kind}s, and got {value!r:.40}. Pass {_WANTED[kind]}.")


@contextmanager
def blaming(name: str, position: int) -> Iterator[None]:
    """Say which input is at fault, as the server does."""
    try:
        yield
    except (InvalidInput, TooLarge) as error:
        raise type(error)(f"{name}[{position}]: {error}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"Cannot read the image {path!s:.200}: {cause}.") from None


def _lossless(image: Image.Image) -> bytes:
    """Upright first, since the EXIF orientation would not survive."""
    file = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(image)
        if image.mode in _PNG_MODES:
            upright.save(file, "PNG", compress_level=1)
        else:
            upright.save(file, "TIFF")
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The PIL image cannot be read: {error}. Pass its file.") from None
    return file.getvalue()
