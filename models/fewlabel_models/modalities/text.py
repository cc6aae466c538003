"""Texts, which an encoder reads as token ids."""

from collections.abc import Sized
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.modality import Modality
from fewlabel_models.modalities.preprocessing import Prepared, Spec

if TYPE_CHECKING:
    from tokenizers import Tokenizer

CHARACTERS_PER_TOKEN = 32
"""A text is read no further than this times its token limit, so a huge one costs no more."""
_USUAL_CHARACTERS_PER_TOKEN = 4


class TextSpec(Spec, frozen=True):
    """Strip, put `prefix` in front, lower-case if asked, and keep the first `max_tokens` tokens.

    The tokenizer's special tokens count towards the limit and survive truncation.
    """

    kind: Literal["text"] = "text"
    max_tokens: PositiveInt
    lowercase: bool = False
    prefix: str = ""

    def configure(self, tokenizer: "Tokenizer") -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)

    def prepare(self, text: str, tokenizer: "Tokenizer") -> Prepared:
        text = text.strip()
        if not text:
            raise InvalidInput("The text is empty. Send at least one word.")
        character_limit = self.max_tokens * CHARACTERS_PER_TOKEN
        read = self.prefix + text[:character_limit]
        try:
            read.encode()
        except UnicodeEncodeError:
            raise InvalidInput(
                "The text holds half a surrogate pair. Send valid Unicode."
            ) from None
        encoding = tokenizer.encode(read.lower() if self.lowercase else read)
        if not len(encoding):
            raise InvalidInput("The text has no character that this model reads. Send some words.")
        return Prepared(
            np.array([encoding.ids], dtype=np.int64),
            truncated=len(text) > character_limit or bool(encoding.overflowing),
            tokens=len(encoding),
        )

    def probes(self, tokenizer: "Tokenizer", rng: np.random.Generator) -> list[np.ndarray]:
        """A short text, the shortest and the longest."""
        vocabulary = tokenizer.get_vocab_size(with_added_tokens=False)
        ids, marked = rng.integers(vocabulary, size=(1, self.max_tokens)), tokenizer.encode("a")
        for end in (0, -1):
            if len(marked) and marked.special_tokens_mask[end]:
                ids[0, end] = marked.ids[end]
        shortest = 1 + (len(tokenizer.encode(self.prefix)) if self.prefix else 0)
        return [ids[:, : shortest + 6], ids[:, :shortest], ids]

    def cost(self, sent: Sized) -> float:
        return min(2 + len(sent) / _USUAL_CHARACTERS_PER_TOKEN, self.max_tokens)


class Texts(Modality):
    kind, spec, content, reads_words = "text", TextSpec, str, True
    columns, in_python = ("text",), "a str"
    chunk, per_request, run_size = 128, 256, 384
    backbone = "sentence-transformers/all-MiniLM-L6-v2"
    views, default_views = ("drop", "crop"), ("drop",)


MODALITY = Texts()
