"""Images, which are kept as their files and which an encoder reads as pixels."""

import io
from collections.abc import Callable, Sized
from typing import Any, Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import PositiveFloat, PositiveInt

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input, WireInput
from fewlabel_models.modalities.modality import FileModality
from fewlabel_models.modalities.preprocessing import Prepared, Spec

DRAFT_MARGIN = 2
"""A JPEG is decoded at no less than this times the size it is resized to, against aliasing."""
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class ImageSpec(Spec, frozen=True):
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

    def uncropped(self) -> Self:
        return self.model_copy(update={"resize": None})

    def prepare(self, data: bytes, tokenizer: None) -> Prepared:
        return Prepared(self.normalize(self.pixels(data))[None])

    def probes(self, tokenizer: None, rng: np.random.Generator) -> list[np.ndarray]:
        """Pure noise, then blurs from fine to coarse. Flat regions bring out large activations."""
        size = (self.width, self.height)
        grids = [(self.height, self.width)] * 2 + [(side, side) for side in (32, 8, 2)]
        drawn = (Image.fromarray(rng.integers(256, size=(*n, 3), dtype=np.uint8)) for n in grids)
        pixels = (np.array(each.resize(size, Image.Resampling.BICUBIC)) for each in drawn)
        planes = (each.transpose(2, 0, 1)[None, : self.channels].copy() for each in pixels)
        return list(map(self.normalize, planes))

    def cost(self, sent: Sized) -> float:
        """Decoding a large file takes long, however small the encoder's own input is."""
        return max(self.channels * self.height * self.width, len(sent))

    def pixels(self, data: bytes) -> np.ndarray:
        """An image file as uint8 (channels, height, width)."""
        return _decode(data, DRAFT_MARGIN * max(self._resized(1, 1)), self._fitted)

    def _fitted(self, image: Image.Image) -> np.ndarray:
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


class Images(FileModality):
    kind, spec, has_pixels = "image", ImageSpec, True
    suffixes = (
        *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
        *(".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    )
    columns = ("image", "image_path", "path", "file", "filename", "filepath")
    one, in_python = "an image", "a path, a file's bytes or a PIL image"
    chunk, per_request, checked_items = 16, 32, 12
    gate_every = 2
    backbones = ("facebook/dinov2-small", "google/siglip-base-patch16-224")
    name_templates = ("a photo of {}.", "a photo of a {}.", "{}")
    default_views = ("crop", "tilt", "brightness")  # A mirrored digit would lose its label.
    views = (*default_views, "erase", "noise", "mirror", "turn", "recolour")

    def from_python(self, value: Any) -> Input:
        return _lossless(value) if isinstance(value, Image.Image) else super().from_python(value)

    def from_wire(self, value: WireInput) -> Input:
        from fewlabel_models.modalities.image_files import refuse_costly

        if isinstance(content := super().from_wire(value), bytes):
            refuse_costly(content)
        return content

    def checked(self, data: bytes) -> bytes:
        _decode(data, 8, bool)  # A small draft still reads every byte of a JPEG.
        return data

    def picture(self, data: bytes, side: int) -> Image.Image:
        def shrunk(image: Image.Image) -> Image.Image:
            image.thumbnail((side, side))
            return image

        return _decode(data, side, shrunk)


MODALITY = Images()


def _decode(data: bytes, at_least: int, shrink: Callable[[Image.Image], Any]) -> Any:
    # Imported here: it changes Pillow's limits, which a program that only sends images must keep.
    from fewlabel_models.modalities.image_files import decoded

    with decoded(data, at_least) as image:
        return shrink(image)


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
