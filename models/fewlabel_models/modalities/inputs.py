"""The kinds of input a project can hold. A kind's file is imported when it is first asked for."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from fewlabel_models.errors import InvalidInput

if TYPE_CHECKING:
    import numpy as np

    from fewlabel_models.modalities.modality import Modality

Kind = Literal["text", "image", "audio", "vector"]
KINDS: tuple[Kind, ...] = get_args(Kind)

Input: TypeAlias = "str | bytes | np.ndarray"
"""A text, a file's bytes, or a float32 vector."""
WireInput: TypeAlias = str | list[float]
"""An input as JSON carries it."""


@cache
def modality_of(kind: Kind) -> "Modality":
    return import_module(f"fewlabel_models.modalities.{kind}").MODALITY


def checked_text(text: str) -> str:
    """The text itself, unless it holds something that no store or tokenizer accepts."""
    if "\0" in text:
        raise InvalidInput("The text holds a NUL character. Remove it.")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidInput(
                f"The text holds a broken character, {text[error.start]!a}: half of an emoji, or "
                "a byte in another encoding. Remove it, or pass --encoding."
            ) from None
    return text
