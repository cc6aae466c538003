"""Turns a file's bytes into text. chardet names the encoding, unless the user has."""

import io
import re
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import TextIO

import chardet

from fewlabel_models.errors import InvalidInput

_SAVED_BY_PEOPLE = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman"),
    *(f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)),
    *("gb18030", "big5"),
)
_HEAD_START = {"cp1252": 1.03}
"""The commonest encoding wins a near tie, as when an English file has one accent."""
_SAMPLE_LINES = 2000
_LINE_CHARACTERS = 400
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    notes: tuple[str, ...] = ()

    def open(self, newline: str | None = "") -> TextIO:
        """The text past any byte-order mark. A bad byte is left for `checked_text` to find."""
        file = self.path.open(encoding=self.encoding, errors="surrogateescape", newline=newline)
        if file.read(1) != "\ufeff":
            file.seek(0)
        return file


def text_file(path: Path, encoding: str | None) -> TextFile:
    file = TextFile(path, encoding) if encoding else _detected(path)
    try:
        with file.open() as text:
            while text.read(1 << 20):
                pass
    except (LookupError, io.UnsupportedOperation):
        raise InvalidInput(
            f"Unknown encoding {encoding!r}. Give --encoding a name such as utf-8 or cp1252."
        ) from None
    except UnicodeError:
        raise InvalidInput(
            f"{path} is not valid {file.encoding}. Check that it was copied in full, or name its "
            "encoding with --encoding."
        ) from None
    return file


def _detected(path: Path) -> TextFile:
    with path.open("rb") as file:
        head = file.read(4096)
    lines = _telling_lines(path)
    # UTF-16, which is full of NULs, cannot be cut into lines before it is known.
    sample = head if b"\0" in head else "".join(lines).encode(errors="surrogateescape")
    guesses = chardet.detect_all(sample, include_encodings=_SAVED_BY_PEOPLE, compat_names=False)
    best = max(guesses, key=lambda g: g["confidence"] * _HEAD_START.get(g["encoding"] or "", 1))
    name, broken = best["encoding"], sum(bool(_NOT_UTF8.search(line)) for line in lines)
    if name and name.startswith(("utf-16", "utf-32")):
        return TextFile(path, name)
    if not broken:
        return TextFile(path, "utf-8")
    if name is None or broken < len(lines):
        raise InvalidInput(
            f"{path} is not text in any one encoding. Pass --encoding utf-8 to read the rows that "
            "are in UTF-8 and reject the others, or name its encoding with --encoding."
        )
    note = f"Read as {name}. If letters look wrong, name the encoding with --encoding."
    return TextFile(path, name, (note,))


def _telling_lines(path: Path) -> list[str]:
    """A line for each mix of characters outside ASCII, since those may be few and come last."""
    with TextFile(path, "utf-8").open() as text:
        every = iter(partial(text.readline, _LINE_CHARACTERS), "")
        lines = islice(filterfalse(str.isascii, every), _SAMPLE_LINES)
        return list({frozenset(filterfalse(str.isascii, line)): line for line in lines}.values())
