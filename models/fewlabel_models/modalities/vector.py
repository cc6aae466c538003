"""Vectors: rows of numbers that were made elsewhere."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.modalities.modality import Modality
from fewlabel_models.modalities.preprocessing import Prepared, Spec


class VectorSpec(Spec, frozen=True):
    """Exactly `dimensions` finite numbers, passed on as they are."""

    kind: Literal["vector"] = "vector"
    dimensions: PositiveInt

    def prepare(self, vector: np.ndarray, tokenizer: None) -> Prepared:
        if vector.shape != (self.dimensions,):
            raise InvalidInput(
                f"Got {vector.size} numbers; this model reads a flat list of {self.dimensions}."
            )
        if not (np.abs(vector) <= np.finfo(np.float32).max).all():
            raise InvalidInput("The vector holds NaN or an infinite value. Send finite numbers.")
        return Prepared(vector.astype(np.float32)[None])

    def probes(self, tokenizer: None, rng: np.random.Generator) -> list[np.ndarray]:
        return list(rng.standard_normal((2, 1, self.dimensions), dtype=np.float32))


class Vectors(Modality):
    kind, spec, content, is_numbers = "vector", VectorSpec, np.ndarray, True
    one, in_python = "a vector", "a flat list or array of finite numbers"
    chunk, per_request = 4096, 2048
    views = default_views = ("swap", "noise")

    def from_python(self, value: Any) -> Input:
        with suppress(InvalidInput):
            return checked_vector(value)
        return super().from_python(value)


MODALITY = Vectors()


def checked_vector(values: Any) -> np.ndarray:
    """A float32 copy of shape (dimensions,), every entry finite."""
    try:
        with np.errstate(over="ignore"):
            vector = np.array(values, np.float32)
    except (TypeError, ValueError, OverflowError):
        vector = np.empty(0, np.float32)
    if vector.ndim != 1 or not vector.size:
        raise InvalidInput(f"Got {values!r:.40} for a vector. Give a list such as [0.1, 0.2].")
    if not np.isfinite(vector).all():
        raise InvalidInput(
            f"Number {np.argmin(np.isfinite(vector)) + 1} of the vector is missing, infinite or "
            "beyond 3e38. Fill it in."
        )
    return vector
