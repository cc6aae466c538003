"""JSON Lines, and a JSON array.

The standard parser is used because it keeps long integer ids exact and accepts the NaN that Python
programs write for a missing value.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import checked_text
from fewlabel_store.files.sources.decoding import TextFile, text_file
from fewlabel_store.files.sources.label_studio import from_label_studio
from fewlabel_store.files.sources.labeling_tools import from_labeling_tool
from fewlabel_store.files.sources.nesting import rows_within
from fewlabel_store.files.sources.records import ReadOptions, Rejected
from fewlabel_store.files.sources.tables import Rows, Table

_BLOCK = 1 << 20
_SPACE = re.compile(r"\s*")
_AFTER_VALUE = re.compile(r"\s*([,\]])")
_DECODER = json.JSONDecoder(strict=False)

Values = Iterator[tuple[int, Any] | Rejected]


def open_json(path: Path, options: ReadOptions) -> Table:
    """The whole file is scanned for its columns, since a label may first appear in the last row."""
    file = text_file(path, options.encoding)
    with file.open() as text:
        start = text.read(_BLOCK).lstrip()
    lines_of_lists = path.suffix.lower() != ".json" and re.match(r"\[.*\]\s*\n\s*\S", start)
    values: Callable[[TextFile], Values] = (
        _array if start.startswith("[") and not lines_of_lists else _lines
    )

    if start.startswith("{") and (inner := _wrapped(file, start, options)) is not None:
        values = partial(_numbered, inner)

    def rows() -> Rows:
        return _rows(values, file)

    columns: dict[str, Any] = {}
    total = 0
    for row in rows():
        total += 1
        if not isinstance(row, Rejected):
            columns.update(row[1])
    if not columns:
        raise InvalidInput(
            f'{path} holds no rows. Give one object a line, such as {{"text": "hello"}}, or one '
            "array of such objects."
        )
    table = Table(list(columns), rows, total, list(file.notes))
    return from_label_studio(table, path, options) or from_labeling_tool(table, options)


def _wrapped(file: TextFile, start: str, options: ReadOptions) -> list[Any] | None:
    """If the whole file is one object, the rows in it. Such a file is held in memory."""
    if re.match(r"\{.*\}\s*\n\s*\{", start):
        return None
    with file.open() as text, suppress(ValueError, RecursionError):
        whole = _DECODER.decode(text.read())
        inner = (
            rows_within(whole, file.path, options) if file.path.suffix.lower() == ".json" else None
        )
        return [whole] if inner is None else inner
    return None


def _numbered(values: list[Any], _: TextFile) -> Values:
    return enumerate(values, 1)


def _rows(values: Callable[[TextFile], Values], file: TextFile) -> Rows:
    for row in values(file):
        if isinstance(row, Rejected):
            yield row
        elif isinstance(row[1], dict):
            try:
                checked_text("".join(row[1]))
                yield row
            except InvalidInput as error:
                yield Rejected(f"row {row[0]}", str(error))
        elif isinstance(row[1], str) and values is _array:
            yield row[0], {"text": row[1]}
        else:
            yield Rejected(f"row {row[0]}", 'The row is not an object such as {"text": "hello"}.')


def _lines(file: TextFile) -> Values:
    with file.open() as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                yield number, _DECODER.decode(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                yield Rejected(f"row {number}", f"The line is not valid JSON: {_cause(error)}.")


def _array(file: TextFile) -> Values:
    """The elements of one array, holding only a block of the file at a time."""
    with file.open() as text:
        block = text.read(_BLOCK).lstrip()
        position, number = 1, 1
        if re.fullmatch(r"\[\s*\]\s*", block):
            return
        while True:
            try:
                value, position, last = _element(block, position)
            except (ValueError, RecursionError) as error:
                if more := text.read(max(_BLOCK, len(block) - position)):
                    block, position = block[position:] + more, 0
                    continue
                raise InvalidInput(
                    f"{file.path} is not valid JSON at row {number}: {_cause(error)}. Fix that "
                    "row, or export the file again."
                ) from None
            yield number, value
            number += 1
            if last:
                break
        if block[position:].strip() or text.read(_BLOCK).strip():
            raise InvalidInput(f"{file.path} goes on after its array ends. Keep one array a file.")


def _element(block: str, position: int) -> tuple[Any, int, bool]:
    """The element at `position`, where the next one starts, and whether it ends the array."""
    space = _SPACE.match(block, position)
    value, end = _DECODER.raw_decode(block, space.end() if space else position)
    after = _AFTER_VALUE.match(block, end)
    if after is None:
        raise ValueError("Expecting ',' or ']'")
    return value, after.end(), after[1] == "]"


def _cause(error: Exception) -> str:
    return error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)
