"""What is known of one kind of input. Other code asks what it can do, and never for its name."""

import os
from pathlib import Path
from typing import Any

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input, Kind
from fewlabel_models.modalities.preprocessing import Spec


class Modality:
    kind: Kind
    spec: type[Spec]
    content: type  # Of an `Input`.
    reads_words = False  # The content is a text, and an encoder has a tokenizer.
    is_file = False  # The content is a file's bytes, which are sent as base64 or uploaded.
    is_numbers = False  # The content is features already.
    has_pixels = False

    in_python: str  # What a program passes, for messages.
    chunk: int  # Inputs in one piece of work: under a second's worth, all that a kill can lose.
    per_request: int  # Inputs that the client sends at once.
    run_size = 50_000  # Tokens or numbers in one run: enough to pay for reading the weights.

    backbone: str | None = None
    views: tuple[str, ...]  # The transformations that training has.
    default_views: tuple[str, ...]  # Those that keep the label in most tasks.

    def from_python(self, value: Any) -> Input:
        """A str is a path only where the content is a file."""
        if self.reads_words and isinstance(value, str):
            return value
        if self.is_file and isinstance(value, bytes | bytearray):
            return bytes(value)
        if self.is_file and isinstance(value, str | os.PathLike):
            try:
                return Path(value).read_bytes()
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise InvalidInput(
                    f"Cannot read the {self.kind} {Path(value)!s:.200}: {cause}."
                ) from None
        raise InvalidInput(
            f"This model reads {self.kind}s, and got {value!r:.40}. Pass {self.in_python}."
        )
