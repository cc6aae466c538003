"""Writes rows as CSV, JSONL, Parquet or Excel: streaming, and all or nothing."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from fewlabel_models.atomic import staged
from fewlabel_models.chunks import batches
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_store.files.formula_guard import guard

Rows = Iterator[dict[str, Any]]
Columns = dict[str, Any]

_PARQUET_GROUP_ROWS = 8192


def write_rows(path: Path, rows: Iterable[dict[str, Any]], columns: Columns) -> int:
    """Write `rows` in the format that the suffix names, and return how many there were.

    `columns` gives each column's type, in order: str, int, float, bool, list[str] or list (of
    floats; an array will do). Values are left as they are under `object` in JSONL, and under an
    Arrow type in Parquet. A missing key is null. A file already at `path` survives any failure.
    """
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InvalidInput(f"Cannot write {path.name}. End the name in {', '.join(_WRITERS)}.")
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder. Name a file to write.")
    count = 0

    def typed_rows() -> Rows:
        nonlocal count
        for row in rows:
            count += 1
            yield {name: _typed(row.get(name), kind) for name, kind in columns.items()}

    with ExitStack() as stack:
        try:
            draft = stack.enter_context(staged(path))
            draft.touch()
        except OSError as error:
            message = f"Cannot write {path}: {error.strerror}. Pick another folder."
            raise InvalidInput(message) from None
        write(draft, typed_rows(), columns)
    return count


def _typed(value: Any, kind: Any) -> Any:
    if value is None or kind is object or not isinstance(kind, type):
        return value
    return np.ascontiguousarray(value, np.float32) if kind is list else kind(value)


def _cell(value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return guard(value) if isinstance(value, str) else value


def _write_csv(path: Path, rows: Rows, columns: Columns) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guard, columns))
        writer.writerows(map(_cell, row.values()) for row in rows)


def _write_jsonl(path: Path, rows: Rows, columns: Columns) -> None:
    option = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    with path.open("wb") as file:
        file.writelines(orjson.dumps(row, option=option) for row in rows)


def _write_parquet(path: Path, rows: Rows, columns: Columns) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        list[str]: pa.list_(pa.string()),
        list: pa.list_(pa.float32()),
    }
    schema = pa.schema([(name, types.get(kind, kind)) for name, kind in columns.items()])
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for group in batches(rows, _PARQUET_GROUP_ROWS):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _write_xlsx(path: Path, rows: Rows, columns: Columns) -> None:
    """Text stays text: it never becomes a formula, a link or a number."""
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "nan_inf_to_errors": True}
    with path.open("wb") as file, Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(chain([columns], (each.values() for each in rows))):
            for at, cell in enumerate(row):
                if isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 10**15):
                    failed = sheet.write(number, at, cell)
                else:
                    text = _cell(cell) if isinstance(cell, np.ndarray | list) else cell
                    failed = text is not None and sheet.write_string(number, at, str(text))
                if failed:
                    raise TooLarge(
                        f"Row {number + 1} does not fit a sheet, which holds 1,048,576 rows and "
                        "32,767 characters a cell. Write .csv or .parquet instead."
                    )


_WRITERS: dict[str, Callable[[Path, Rows, Columns], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
