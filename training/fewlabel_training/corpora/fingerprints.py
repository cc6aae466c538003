"""Features that need no weights, for finding near-copies before any encoder exists."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer

from fewlabel_models.modalities.image_files import decode_image
from fewlabel_models.modalities.inputs import Input, Kind

_THUMBNAIL_SIDE = 12
_TEXT_BUCKETS = 512
_TEXT_CHARACTERS = 5000


def fingerprints(kind: Kind, inputs: Sequence[Input]) -> np.ndarray:
    """One float32 row per input: a colour thumbnail, hashed character trigrams, or the vector.

    A row depends on its input alone, so a pool can go through in batches.
    """
    if not len(inputs):
        return np.zeros((0, 0), np.float32)
    if kind == "text":
        trigrams = HashingVectorizer(
            analyzer="char_wb", ngram_range=(3, 3), n_features=_TEXT_BUCKETS, dtype=np.float32
        )
        return trigrams.transform([text[:_TEXT_CHARACTERS] for text in inputs]).toarray()
    if kind == "image":
        return np.stack([_thumbnail(cast(bytes, data)) for data in inputs])
    return np.array(inputs, np.float32)


def _thumbnail(data: bytes) -> np.ndarray:
    image = decode_image(data, at_least=8 * _THUMBNAIL_SIDE)
    small = image.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return np.asarray(small, np.float32).ravel() / 255
