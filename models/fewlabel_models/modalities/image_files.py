"""Image files to upright RGB pixels, the same way on every path."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import pi_heif
from PIL import Image, ImageOps

from fewlabel_models.errors import InvalidInput, TooLarge

pi_heif.register_heif_opener()

MAX_PIXELS = 120_000_000
"""Checked from the header, before any pixel is decoded."""

# Pillow's own check also covers frames and tiles, but by default it starts lower and only warns.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)

# Pillow knows many more, and hands some of them (EPS) to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")

MAX_SENT_PIXELS = {
    "JPEG": MAX_PIXELS,
    "MPO": MAX_PIXELS,
    "HEIF": 50_000_000,
    "progressive JPEG": 50_000_000,
}
MAX_SENT_PIXELS |= {"WEBP": 25_000_000, "AVIF": 25_000_000, "JPEG2000": 10_000_000}
_MAX_SENT_OTHERWISE = 40_000_000
_LARGE, _ONE_LARGE = 3_000_000, threading.Lock()

BACKGROUND = (255, 255, 255)


def refuse_costly(data: bytes) -> None:
    """For a request: from the header, refuse what would take over about 600 MB to decode."""
    kind, pixels = _header(data)
    if MAX_PIXELS >= pixels > (limit := MAX_SENT_PIXELS.get(kind, _MAX_SENT_OTHERWISE)):
        raise TooLarge(
            f"The image has more than {limit:,} pixels, which is the limit for {kind} in a "
            "request. Scale it down, or send a plain JPEG."
        )


@contextmanager
def decoded(data: bytes, at_least: int | None = None) -> Iterator[Image.Image]:
    """As `decode_image`. A process holds only one large image at a time."""
    kind, pixels = _header(data)
    with _ONE_LARGE if pixels > _LARGE * (16 if kind in ("JPEG", "MPO") else 1) else nullcontext():
        yield decode_image(data, at_least)


def _header(data: bytes) -> tuple[str, int]:
    with suppress(Exception):  # Decoding says what is wrong with it.
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        return "progressive " * ("progressive" in image.info) + str(
            image.format
        ), image.width * image.height
    return "", 0


def decode_image(data: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame as 8-bit RGB, turned as its EXIF says, with transparency laid on white.

    With `at_least`, a JPEG may be decoded at 1/2, 1/4 or 1/8 scale, which is several times
    quicker, as long as both sides keep that many pixels.
    """
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if at_least is not None:
            image.draft(None, (at_least, at_least))
        image.load()
        with suppress(Exception):  # Broken EXIF is common, and leaves the picture whole.
            ImageOps.exif_transpose(image, in_place=True)
        return _as_rgb(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise TooLarge(
            f"The image has more than {MAX_PIXELS:,} pixels, which is the limit. Scale it down."
        ) from None
    except Image.UnidentifiedImageError:
        raise InvalidInput(
            f"These {len(data):,} bytes are not an image in a known format. "
            f"Use one of {', '.join(FORMATS)}."
        ) from None
    except Exception as error:  # Each decoder fails on a damaged file in its own way.
        raise InvalidInput(
            f"The image is damaged or cut short ({error}). Copy or save it again."
        ) from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _as_eight_bits(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", layer.size, BACKGROUND)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey levels, which Pillow's own conversion would clip to white.

    Integers span 16 bits and floats 0 to 1; either range is widened to hold every pixel.
    """
    levels = np.nan_to_num(np.array(image, dtype=np.float32), copy=False, posinf=0, neginf=0)
    black = min(0.0, float(levels.min()))
    white = max(1.0 if image.mode == "F" else 65535.0, float(levels.max()))
    if (clear := image.info.get("transparency")) is not None:
        levels[levels == clear] = white
    levels -= black
    levels *= 255 / (white - black)
    return Image.fromarray(levels.round(out=levels).astype(np.uint8))
