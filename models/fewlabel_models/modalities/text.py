"""Texts, which an encoder reads as token ids."""

from collections.abc import Sized
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.markup import visible_text
from fewlabel_models.modalities.modality import Modality
from fewlabel_models.modalities.preprocessing import Prepared, Spec

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

TOKENS_READ = 8192
"""A new encoder gets as many windows as hold this many tokens: about 6,000 English words."""
CHARACTERS_PER_TOKEN = 32
"""A text is read no further than this times its token limit, so a huge one costs no more."""
_USUAL_CHARACTERS_PER_TOKEN = 4


class TextSpec(Spec, frozen=True):
    """Strip, put `prefix` in front, lower-case if asked, and cut into `windows` of `max_tokens`.

    Every window has the prefix and the tokenizer's special tokens, which count towards its size.
    """

    kind: Literal["text"] = "text"
    max_tokens: PositiveInt
    lowercase: bool = False
    prefix: str = ""
    windows: PositiveInt = 1
    markup: bool = False  # HTML is read as the text that it shows.

    @classmethod
    def whole(cls, max_tokens: int, *, lowercase: bool = False, prefix: str = "") -> "TextSpec":
        windows = -(-TOKENS_READ // max_tokens)
        return cls(
            max_tokens=max_tokens, lowercase=lowercase, prefix=prefix, windows=windows, markup=True
        )

    @property
    def free_axes(self) -> dict[int, str]:
        return {1: "tokens"}

    def configure(self, tokenizer: "Tokenizer") -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)

    def prepare(self, text: str, tokenizer: "Tokenizer") -> Prepared:
        text = (visible_text(text) if self.markup else text).strip()
        if not text:
            raise InvalidInput("The text is empty. Send at least one word.")
        character_limit = self.windows * self.max_tokens * CHARACTERS_PER_TOKEN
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
        if overflowing := encoding.overflowing:
            return self._in_windows([encoding, *overflowing], len(text) > character_limit)
        ids = np.array([encoding.ids], np.int64)
        return Prepared(ids, len(text) > character_limit, ids.size)

    def _in_windows(self, parts: list["Encoding"], truncated: bool) -> Prepared:
        """Windows of equal length, so that each deserves the same weight."""
        first = parts[0]
        own = np.flatnonzero(np.logical_not(first.special_tokens_mask))
        prefix = len(self.prefix.rstrip())
        prompted = sum(0 < first.offsets[at][1] <= prefix for at in own[:-1])
        start, closing = own[0], len(first) - own[-1] - 1
        opening, ending = first.ids[: start + prompted], first.ids[len(first) - closing :]
        body = np.concatenate([each.ids[start : len(each) - closing] for each in parts])[prompted:]
        room = len(own) - prompted
        kept = body[: self.windows * room]
        stretches = np.array_split(kept, -(-len(kept) // room))
        ids = [np.array([[*opening, *each, *ending]], np.int64) for each in stretches]
        tokens = sum(each.size for each in ids)
        return Prepared(ids[0], truncated or len(kept) < len(body), tokens, ids[1:])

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
        return min(2 + len(sent) / _USUAL_CHARACTERS_PER_TOKEN, self.windows * self.max_tokens)


class Texts(Modality):
    kind, spec, content, reads_words = "text", TextSpec, str, True
    columns, one, in_python = ("text",), "a text", "a str"
    chunk, per_request, run_size = 128, 256, 384
    backbones = ("sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2")
    checked_items, gate_every = 64, 5
    views, default_views = ("drop", "crop"), ("drop",)


MODALITY = Texts()
