"""From a raw input to the one tensor an encoder reads. Training and serving both come here."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from pydantic import BaseModel

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import KINDS, Input, Kind, modality_of

if TYPE_CHECKING:
    from tokenizers import Tokenizer

INPUT_NAME = "input"
"""What every encoder graph calls its only input."""

PADDING = -1
"""The id that stands for no token, in serving and in training."""


@dataclass(frozen=True)
class Prepared:
    """One input as a batch of one. `tokens` counts what the encoder reads, 0 unless a text.

    A long input goes on in `later` windows, which are encoded apart and then averaged.
    """

    tensor: np.ndarray
    truncated: bool = False
    tokens: int = 0
    later: Sequence[np.ndarray] = ()

    @property
    def windows(self) -> list[np.ndarray]:
        return [self.tensor, *self.later]


def stacked(tensors: Sequence[np.ndarray]) -> np.ndarray:
    """Batches of one as one batch. Shorter texts are filled up with `PADDING`."""
    if len(tensors) == 1:
        return tensors[0]
    if tensors[0].dtype != np.int64:
        return np.concatenate(tensors)
    ids = np.full((len(tensors), max(each.size for each in tensors)), PADDING)
    for row, each in enumerate(tensors):
        ids[row, : each.size] = each
    return ids


class Spec(BaseModel, frozen=True, extra="forbid"):
    """How one encoder reads its inputs. The fields are part of the encoder's version."""

    kind: Kind

    @property
    def free_axes(self) -> dict[int, str]:
        """Those of its tensors that a graph must take at any size."""
        return {0: "batch"}

    def configure(self, tokenizer: Any) -> None:
        """Make the encoder's tokenizer, if it has one, follow this spec."""

    def uncropped(self) -> Self:
        """The same, but with no part of an input left out for the sake of its shape."""
        return self

    def prepare(self, content: Any, tokenizer: Any) -> Prepared:
        raise NotImplementedError

    def probes(self, tokenizer: Any, rng: np.random.Generator) -> list[np.ndarray]:
        raise NotImplementedError

    def cost(self, sent: Sized) -> float:
        """Of an input as JSON carries it, in the units of `run_size`. It decodes nothing."""
        return 1 + len(sent)


S = TypeVar("S", bound=Spec)


class Preprocessor(Generic[S]):
    """A spec with the tokenizer that it needs, if it reads words."""

    def __init__(self, spec: S, tokenizer: "Tokenizer | None" = None) -> None:
        self.spec, self.tokenizer, self._content = spec, tokenizer, modality_of(spec.kind).content
        spec.configure(tokenizer)

    def __call__(self, input: Input) -> Prepared:
        if isinstance(input, self._content):
            return self.spec.prepare(input, self.tokenizer)
        given = (each.one for each in map(modality_of, KINDS) if isinstance(input, each.content))
        raise InvalidInput(
            f"Got {' or '.join(given)}, but this model reads {self.spec.kind}s. Send one of those."
        )

    def probes(self) -> list[np.ndarray]:
        """Made-up tensors: one to trace a graph with, then the extremes to check it on."""
        return self.spec.probes(self.tokenizer, np.random.default_rng(0))
