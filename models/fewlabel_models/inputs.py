"""The kinds of input a project can hold."""

from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    import numpy as np

Kind = Literal["text", "image", "vector"]

Input: TypeAlias = "str | bytes | np.ndarray"
"""A text, an image file's bytes, or a float32 vector."""
