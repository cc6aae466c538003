"""From a raw input to the one tensor an encoder reads. Training and serving both come here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt
from tokenizers import Tokenizer

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.image_files import decode_image
from fewlabel_models.modalities.inputs import Input

INPUT_NAME = "input"
"""What every encoder graph calls its only input."""

PADDING = -1
"""The id that stands for no token, in serving and in training."""

CHARACTERS_PER_TOKEN = 32
"""A text is read no further than this times its token limit, so a huge one costs no more."""

DRAFT_MARGIN = 2
"""A JPEG is decoded at no less than this times the size it is resized to, against aliasing."""


@dataclass(frozen=True)
class Prepared:
    """One input as a batch of one. `tokens` counts what the encoder reads, 0 unless a text."""

    tensor: np.ndarray
    truncated: bool = False
    tokens: int = 0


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


class TextSpec(BaseModel, frozen=True, extra="forbid"):
    """Strip, put `prefix` in front, lower-case if asked, and keep the first `max_tokens` tokens.

    The tokenizer's special tokens count towards the limit and survive truncation.
    """

    kind: Literal["text"] = "text"
    max_tokens: PositiveInt
    lowercase: bool = False
    prefix: str = ""


class ImageSpec(BaseModel, frozen=True, extra="forbid"):
    """Resize, keep the central `height` x `width`, then (pixel * rescale - mean) / std.

    `resize` is the shorter side's length (the shape is kept), a (height, width), or None to
    resize straight to the final size. `mean` and `std` hold one value, or one per channel.
    """

    kind: Literal["image"] = "image"
    height: PositiveInt
    width: PositiveInt
    channels: Literal[1, 3] = 3
    resize: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    resample: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"] = "bilinear"
    rescale: PositiveFloat = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[PositiveFloat, ...] = (1.0,)

    def pixels(self, data: bytes) -> np.ndarray:
        """An image file as uint8 (channels, height, width)."""
        longest = max(self._resized(1, 1))
        image = decode_image(data, at_least=DRAFT_MARGIN * longest)
        if self.channels == 1:
            image = image.convert("L")
        height, width = self._resized(image.height, image.width)
        top, left = (height - self.height) // 2, (width - self.width) // 2
        # Only the part that is kept gets resized: a thin strip would otherwise grow enormous.
        box = (
            left * image.width / width,
            top * image.height / height,
            (left + self.width) * image.width / width,
            (top + self.height) * image.height / height,
        )
        kept = image.resize((self.width, self.height), Image.Resampling[self.resample.upper()], box)
        return np.ascontiguousarray(np.atleast_3d(np.array(kept)).transpose(2, 0, 1))

    def normalize(self, pixels: np.ndarray) -> np.ndarray:
        """Levels from 0 to 255, (..., channels, height, width), as the encoder's float32."""
        mean = np.array(self.mean, dtype=np.float32)[:, None, None]
        std = np.array(self.std, dtype=np.float32)[:, None, None]
        return (pixels.astype(np.float32) * self.rescale - mean) / std

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.resize, int):
            shorter = min(height, width)
            return self.resize * height // shorter, self.resize * width // shorter
        return self.resize or (self.height, self.width)


class VectorSpec(BaseModel, frozen=True, extra="forbid"):
    """Exactly `dimensions` finite numbers, passed on as they are."""

    kind: Literal["vector"] = "vector"
    dimensions: PositiveInt


Preprocessing: TypeAlias = Annotated[TextSpec | ImageSpec | VectorSpec, Field(discriminator="kind")]


class Preprocessor:
    """Applies a spec. Texts need the `tokenizer`, whose padding and truncation are overridden."""

    def __init__(self, spec: Preprocessing, tokenizer: Tokenizer | None = None) -> None:
        self.spec = spec
        self.tokenizer = tokenizer
        if isinstance(spec, TextSpec):
            if tokenizer is None:
                raise ValueError("A TextSpec needs a tokenizer.")
            tokenizer.no_padding()
            tokenizer.enable_truncation(spec.max_tokens)

    def __call__(self, input: Input) -> Prepared:
        match self.spec, self.tokenizer, input:
            case TextSpec() as spec, Tokenizer() as tokenizer, str() as text:
                return _prepare_text(spec, tokenizer, text)
            case ImageSpec() as spec, _, bytes() as data:
                return Prepared(spec.normalize(spec.pixels(data))[None])
            case VectorSpec() as spec, _, np.ndarray() as vector:
                return _prepare_vector(spec, vector)
        names: dict[type, str] = {str: "a text", bytes: "an image"}
        given = names.get(type(input), "a vector")
        raise InvalidInput(
            f"Got {given}, but this model reads {self.spec.kind}s. Send one of those."
        )


def _prepare_text(spec: TextSpec, tokenizer: Tokenizer, text: str) -> Prepared:
    text = text.strip()
    if not text:
        raise InvalidInput("The text is empty. Send at least one word.")
    character_limit = spec.max_tokens * CHARACTERS_PER_TOKEN
    read = spec.prefix + text[:character_limit]
    try:
        read.encode()
    except UnicodeEncodeError:
        raise InvalidInput("The text holds half a surrogate pair. Send valid Unicode.") from None
    encoding = tokenizer.encode(read.lower() if spec.lowercase else read)
    if not len(encoding):
        raise InvalidInput("The text has no character that this model reads. Send some words.")
    return Prepared(
        np.array([encoding.ids], dtype=np.int64),
        truncated=len(text) > character_limit or bool(encoding.overflowing),
        tokens=len(encoding),
    )


def _prepare_vector(spec: VectorSpec, vector: np.ndarray) -> Prepared:
    if vector.shape != (spec.dimensions,):
        raise InvalidInput(
            f"Got {vector.size} numbers; this model reads a flat list of {spec.dimensions}."
        )
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise InvalidInput("The vector holds NaN or an infinite value. Send finite numbers.")
    return Prepared(vector.astype(np.float32)[None])
