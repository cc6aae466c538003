"""Keeps a user's text from running as a formula when a CSV is opened in a spreadsheet."""

import re
from collections.abc import Iterable

_RISKY = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
_OUR_COLUMNS = (
    {"source", "annotator", "confidence", "model_version"},  # export
    {"predicted_label", "unfamiliar", "model_version"},  # predict
    {"predicted_labels", "unfamiliar", "model_version"},
    {"truncated", "encoder_version", "error"},  # embed
)
_RENAMED = re.compile(r"^(fewlabel_)+")


def is_guarded(header: Iterable[str]) -> bool:
    """Whether we wrote the CSV with these columns. In any other, an apostrophe is text."""
    names = {_RENAMED.sub("", name) for name in header}
    return any(ours <= names for ours in _OUR_COLUMNS)


def guard(text: str) -> str:
    """Put an apostrophe before a would-be formula. Plain numbers such as -1 are left alone.

    A text that already looks guarded gets one more, so `unguard` always restores the original.
    """
    return "'" + text if _RISKY.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
