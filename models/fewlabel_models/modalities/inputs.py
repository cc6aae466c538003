"""The kinds of input a project can hold. A kind's file is imported when it is first asked for."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

if TYPE_CHECKING:
    import numpy as np

    from fewlabel_models.modalities.modality import Modality

Kind = Literal["text", "image", "vector"]
KINDS: tuple[Kind, ...] = get_args(Kind)

Input: TypeAlias = "str | bytes | np.ndarray"
"""A text, a file's bytes, or a float32 vector."""

CHUNK: dict[Kind, int] = {"text": 128, "image": 16, "vector": 4096}
"""Inputs in one piece of work: under a second's worth, which is all that a kill can lose."""


@cache
def modality_of(kind: Kind) -> "Modality":
    return import_module(f"fewlabel_models.modalities.{kind}").MODALITY
