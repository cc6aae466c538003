"""The kinds of input a project can hold."""

from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    import numpy as np

Kind = Literal["text", "image", "vector"]

Input: TypeAlias = "str | bytes | np.ndarray"
"""A text, an image file's bytes, or a float32 vector."""

CHUNK: dict[Kind, int] = {"text": 128, "image": 16, "vector": 4096}
"""Inputs in one piece of work: under a second's worth, which is all that a kill can lose."""
