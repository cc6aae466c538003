"""Images as a browser can show them: upright, small, and without their metadata."""

import io

from fewlabel_models.modalities.image_files import decoded


def preview(data: bytes, side: int) -> bytes:
    """A JPEG at most `side` pixels wide and high."""
    with decoded(data, at_least=side) as image:
        image.thumbnail((side, side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=90, subsampling=0)
    return encoded.getvalue()
