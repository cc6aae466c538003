"""Turns a file's bytes into text."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import TextIO

import charset_normalizer
from charset_normalizer.utils import identify_sig_or_bom

from fewlabel_models.errors import InvalidInput

_SAMPLE_LINES = 2000
_JUDGED_LINES = 100
_LINE_CHARACTERS = 400
_WESTERN = "cp1252"
_WESTERN_LANGUAGES = "en fr de es it pt nl sv da no fi is ca"
_LANGUAGES = {
    _WESTERN: _WESTERN_LANGUAGES,
    "mac_roman": _WESTERN_LANGUAGES,
    "cp1250": "pl cs sk hu hr sl ro",
    "cp1251": "ru uk bg",
    "cp1253": "el",
    "cp1254": "tr",
    "cp1255": "he",
    "cp1256": "ar fa",
    "cp1257": "lt lv",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "gb18030": "zh",
    "big5": "zh",
}
_DOUBT = 3.0
"""The log odds by which another encoding must read better than Windows-1252: 20 to 1."""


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
    """Settle the encoding: Unicode and Windows-1252 are detected, the rest must be named.

    Single-byte encodings are too alike to tell apart safely, and a wrong guess garbles every text.
    """
    file = TextFile(path, encoding) if encoding else _detect(path)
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


def _detect(path: Path) -> TextFile:
    with path.open("rb") as file:
        head = file.read(4096)
    if declared := identify_sig_or_bom(head)[0]:
        return TextFile(path, declared)
    if head.count(0) > len(head) / 4:
        wide = charset_normalizer.from_bytes(head, cp_isolation=["utf_16_le", "utf_16_be"]).best()
        return TextFile(path, wide.encoding if wide else "utf_16_le")
    unicode = TextFile(path, "utf_8")
    with unicode.open() as text:  # Only lines outside ASCII say anything, and they may come last.
        every = iter(partial(text.readline, _LINE_CHARACTERS), "")
        telling = islice((line for line in every if not line.isascii()), _SAMPLE_LINES)
        lines = [line.encode(errors="surrogateescape") for line in telling]
    valid = [_is_valid(line, "utf_8") for line in lines]
    if all(valid):
        return unicode
    if any(valid):
        raise InvalidInput(
            f"{path} mixes UTF-8 with another encoding. Pass --encoding utf-8 to read it and "
            "reject the other rows, or name its encoding with --encoding."
        )
    lead, rival = max((_lead(lines, encoding), encoding) for encoding in _LANGUAGES)
    if lead > _DOUBT or not _is_valid(b"".join(lines), _WESTERN):
        raise InvalidInput(
            f"{path} is not UTF-8, and its encoding is uncertain. Name it with --encoding (perhaps "
            f"{rival}), or save the file as UTF-8."
        )
    note = "Read as Windows-1252. If accents look wrong, name the encoding with --encoding."
    return TextFile(path, _WESTERN, (note,))


def _is_valid(data: bytes, encoding: str) -> bool:
    return data.decode(encoding, "ignore").encode(encoding) == data


def _lead(lines: Sequence[bytes], encoding: str) -> float:
    """How much more the lines read like a language in `encoding` than in Windows-1252.

    The bytes alone cannot tell, and so charset-normalizer cannot: "très" is the Czech "trčs".
    """
    differing = [x for x in lines if x.decode(encoding, "replace") != x.decode(_WESTERN, "replace")]
    sample = b"".join(differing[:_JUDGED_LINES])
    return _fluency(sample, encoding) - _fluency(sample, _WESTERN) if sample else 0


def _fluency(data: bytes, encoding: str) -> float:
    """The log odds of the encoding's likeliest language against a middling one."""
    import py3langid

    scores = dict(py3langid.rank(data.decode(encoding, "replace")))
    return max(scores[each] for each in _LANGUAGES[encoding].split()) - median(scores.values())
