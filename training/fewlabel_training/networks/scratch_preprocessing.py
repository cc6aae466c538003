"""Choosing how to read a pool that no backbone prescribes a way for."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from fewlabel_models.modalities.image_files import decode_image
from fewlabel_models.modalities.preprocessing import (
    CHARACTERS_PER_TOKEN,
    ImageSpec,
    Preprocessor,
    TextSpec,
    VectorSpec,
)
from fewlabel_training.corpora.corpus import Corpus

LARGEST_SIDE = 64
_SMALLEST_SIDE = 4
_IMAGES_INSPECTED = 1000
_GREY_TOLERANCE = 8
_MAX_TOKENS = 256
_VOCABULARY = 8000
_TOKENIZER_TEXTS = 30_000


def choose_preprocessor(
    corpus: Corpus, *, seed: int, image_size: int | None = None, largest_side: int = LARGEST_SIDE
) -> Preprocessor:
    """Images keep their usual shape, shrunk to `largest_side` unless `image_size` sets a side."""
    if corpus.kind == "image":
        return Preprocessor(_image_spec(corpus, seed, image_size, largest_side))
    if corpus.kind == "text":
        texts = cast(list[str], corpus.sample(_TOKENIZER_TEXTS, seed))
        return Preprocessor(TextSpec(max_tokens=_MAX_TOKENS), _train_tokenizer(texts))
    return Preprocessor(VectorSpec(dimensions=len(corpus.read([0])[0])))


def _image_spec(corpus: Corpus, seed: int, image_size: int | None, largest_side: int) -> ImageSpec:
    shapes, coloured = [], False
    for position in np.random.default_rng(seed).choice(
        len(corpus), min(len(corpus), _IMAGES_INSPECTED), replace=False
    ):
        image = decode_image(cast(bytes, corpus.read([int(position)])[0]), at_least=largest_side)
        shapes.append((image.height, image.width))
        image.thumbnail((largest_side, largest_side))
        coloured |= bool(np.ptp(np.asarray(image), axis=2).max() > _GREY_TOLERANCE)
    usual = np.median(shapes, axis=0)
    longer = image_size or min(usual.max(), largest_side)
    height, width = (max(_SMALLEST_SIDE, round(side * longer / usual.max())) for side in usual)
    return ImageSpec(height=height, width=width, channels=3 if coloured else 1)


def _train_tokenizer(texts: Sequence[str]) -> Tokenizer:
    """Byte-level BPE, which has no unknown token in any language."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY,
        min_frequency=3,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    limit = _MAX_TOKENS * CHARACTERS_PER_TOKEN
    tokenizer.train_from_iterator((text[:limit] for text in texts), trainer)
    return tokenizer
