"""Keeps a user's text from running as a formula when a CSV is opened in a spreadsheet."""

import re

_RISKY = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")


def guard(text: str) -> str:
    """Put an apostrophe before a would-be formula. Plain numbers such as -1 are left alone.

    A text that already looks guarded gets one more, so `unguard` always restores the original.
    """
    return "'" + text if _RISKY.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
