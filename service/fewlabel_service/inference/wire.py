"""An input as JSON carries it."""

import numpy as np
import pybase64

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input, Kind
from fewlabel_store.files.sources.records import checked_text

WireInput = str | list[float]


def from_wire(kind: Kind, value: WireInput) -> Input:
    """An image arrives as base64 or as a data URL."""
    if isinstance(value, list):
        with np.errstate(over="ignore"):  # The encoder refuses the infinities.
            return np.array(value, np.float32)
    if kind != "image":
        return checked_text(value)
    encoded = value.partition(",")[2] if value.startswith("data:") else value
    try:
        return pybase64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise InvalidInput(
            "This model reads images, and this is not base64. Send the file's bytes as base64, "
            "as a data URL or as a multipart upload; the server fetches no URL or path."
        ) from None
