"""Files as a browser can show them: upright, small, and without their metadata."""

import io
from typing import cast

from fewlabel_models.modalities.inputs import Kind, modality_of
from fewlabel_models.modalities.modality import FileModality


def preview(kind: Kind, data: bytes, side: int) -> bytes:
    """A JPEG at most `side` pixels wide and high."""
    encoded = io.BytesIO()
    picture = cast(FileModality, modality_of(kind)).picture(data, side)
    picture.save(encoded, "JPEG", quality=90, subsampling=0)
    return encoded.getvalue()
