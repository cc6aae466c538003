"""What is known of one kind of input. Other code asks what it can do, and never for its name."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pybase64
from PIL import Image

from fewlabel_models.errors import FewlabelError, InvalidInput
from fewlabel_models.modalities.inputs import (
    KINDS,
    Input,
    Kind,
    WireInput,
    checked_text,
    modality_of,
)
from fewlabel_models.modalities.preprocessing import Spec


class Modality:
    kind: Kind
    spec: type[Spec]
    content: type  # Of an `Input`.
    reads_words = False  # The content is a text, and an encoder has a tokenizer.
    is_file = False
    is_numbers = False  # The content is features already.
    has_pixels = False

    columns: tuple[str, ...] = ()  # The usual names of a table's column of these.
    one: str  # With its article, for messages.
    in_python: str  # What a program passes, for messages.
    chunk: int  # Inputs in one piece of work: under a second's worth, all that a kill can lose.
    per_request: int  # Inputs that the client sends at once.
    run_size = 50_000  # Tokens or numbers in one run: enough to pay for reading the weights.
    gate_every: int | None = None  # With a cascade, one pool item in so many sets its gate.

    backbones: tuple[str, ...] = ()  # The candidates that `train` prepares, cheapest first.
    checked_items = 8  # On which an export is compared with torch.
    name_templates: tuple[str, ...] = ("{}",)  # How a class's name is put to an encoder of words.
    views: tuple[str, ...]  # The transformations that training has.
    default_views: tuple[str, ...]  # Those that keep the label in most tasks.

    def from_wire(self, value: WireInput) -> Input:
        """A value of the wrong kind passes, for the encoder to refuse."""
        if isinstance(value, str):
            return checked_text(value)
        with np.errstate(over="ignore"):  # The encoder refuses the infinities.
            return np.array(value, np.float32)

    def from_python(self, value: Any) -> Input:
        if self.reads_words and isinstance(value, str):
            return value
        raise InvalidInput(
            f"This model reads {self.kind}s, and got {value!r:.40}. Pass {self.in_python}."
        )


class FileModality(Modality):
    """Its content is a file's bytes: a path in Python or in a table, and base64 in JSON."""

    content, is_file = bytes, True
    suffixes: tuple[str, ...]

    def checked(self, data: bytes) -> bytes:
        """The file itself, unless it cannot be decoded."""
        raise NotImplementedError

    def picture(self, data: bytes, side: int) -> Image.Image:
        """What stands for it on a page: RGB, at most `side` pixels wide and high."""
        raise NotImplementedError

    def playable(self, data: bytes) -> bytes | None:
        """As a WAV file, if it can be listened to."""
        return None

    def recognises(self, data: bytes) -> bool:
        with suppress(FewlabelError):
            return bool(self.checked(data))
        return False

    def from_wire(self, value: WireInput) -> Input:
        if isinstance(value, list):
            return super().from_wire(value)
        encoded = value.partition(",")[2] if value.startswith("data:") else value
        try:
            return pybase64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            raise InvalidInput(
                f"This model reads {self.kind}s, and this is not base64. Send the file's bytes as "
                "base64, as a data URL or as a multipart upload; the server fetches no URL or path."
            ) from None

    def from_python(self, value: Any) -> Input:
        if isinstance(value, bytes | bytearray):
            return bytes(value)
        if not isinstance(value, str | os.PathLike):
            return super().from_python(value)
        try:
            return Path(value).read_bytes()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InvalidInput(f"Cannot read the {self.kind} {value!s:.200}: {cause}.") from None


def file_modalities() -> list[FileModality]:
    return [each for each in map(modality_of, KINDS) if isinstance(each, FileModality)]
