"""Turns a file's bytes into text."""

import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
from charset_normalizer.utils import identify_sig_or_bom

from fewlabel_models.errors import InvalidInput

_SAMPLE_LINES = 2000
_LEAST_BYTES = 256
_WESTERN = "cp1252"
_CANDIDATES = [
    *("utf_16_le", "utf_16_be", _WESTERN, "mac_roman", "cp1250", "cp1251", "cp1253"),
    *("cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp932", "gb18030", "big5", "cp949"),
]
_TIE = 0.04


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
        file.seek(0)
        # Only lines outside ASCII say anything, and the first may be the last line of the file.
        wide = head.count(0) > len(head) / 4
        lines = (
            [head] if wide else list(islice((x for x in file if not x.isascii()), _SAMPLE_LINES))
        )
    valid = [line.decode(errors="ignore").encode() == line for line in lines]
    if all(valid) and not wide:  # The detector would turn down valid text that is mostly symbols.
        return TextFile(path, "utf_8")
    sample = b"".join(lines)
    sample *= 1 + _LEAST_BYTES // len(sample)  # The scores of a very short text are noise.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_CANDIDATES, threshold=1.0, preemptive_behaviour=False
    )
    found = {name: match for match in matches for name in match.could_be_from_charset}
    best, western = matches.best(), found.get(_WESTERN)
    if best and best.encoding.startswith("utf") and wide:
        return TextFile(path, best.encoding)
    if any(valid):
        raise InvalidInput(
            f"{path} mixes UTF-8 with another encoding. Pass --encoding utf-8 to read it and "
            "reject the other rows, or name its encoding with --encoding."
        )
    if (
        best
        and western
        and western.chaos <= best.chaos + _TIE
        and western.coherence >= best.coherence - _TIE
    ):
        note = "Read as Windows-1252. If accents look wrong, name the encoding with --encoding."
        return TextFile(path, _WESTERN, (note,))
    likely = [match.encoding for match in list(matches)[:2]]
    guesses = " or ".join(dict.fromkeys([_WESTERN, *likely] if western or not best else likely))
    raise InvalidInput(
        f"{path} is not UTF-8, and its encoding is uncertain. Name it with --encoding (perhaps "
        f"{guesses}), or save the file as UTF-8."
    )
