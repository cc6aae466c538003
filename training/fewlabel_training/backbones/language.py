"""Whether a pool of texts needs an encoder that knows more than English."""

from collections.abc import Sequence
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

CHARACTERS_READ = 400

# Short commands and jargon get some language or other at long odds; real foreign text gets
# hundreds to one against English, even at three words.
ODDS_AGAINST_ENGLISH = 30

# No language at all, Latin (species and drugs), and Nigerian Pidgin (terse English).
READ_AS_ENGLISH = ("en", "zxx", "la", "pcm")


def foreign_share(texts: Sequence[str]) -> float:
    """The share of `texts` that are clearly not in English."""
    return sum(map(_is_foreign, texts)) / max(len(texts), 1)


def _is_foreign(text: str) -> bool:
    odds = dict(_identifier().rank(text[:CHARACTERS_READ]))
    english = max(odds[language] for language in READ_AS_ENGLISH)
    return max(odds.values()) > ODDS_AGAINST_ENGLISH * english


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
