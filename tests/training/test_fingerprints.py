import io

import numpy as np
from PIL import Image

from fewlabel_models.geometry.near_copies import near_copies
from fewlabel_training.corpora.fingerprints import fingerprints
from tests.small_pools import TOPICS, pool


def test_an_enlarged_jpeg_is_a_near_copy_of_its_original_alone():
    images = pool("image")[0]
    enlarged = Image.open(io.BytesIO(images[7])).resize((96, 96), Image.Resampling.BICUBIC)
    enlarged.save(file := io.BytesIO(), "JPEG")
    marked = near_copies(fingerprints("image", images), fingerprints("image", [file.getvalue()]))
    assert np.flatnonzero(marked).tolist() == [7]


def test_a_text_with_other_case_and_punctuation_is_a_near_copy_of_its_original_alone():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(np.ravel(TOPICS), 14)) for _ in range(200)]
    copy = fingerprints("text", [texts[7].upper() + "!"])
    assert np.flatnonzero(near_copies(fingerprints("text", texts), copy)).tolist() == [7]
