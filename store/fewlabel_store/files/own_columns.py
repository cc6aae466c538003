"""A source's own columns, carried over to an output file as faithfully as its format allows."""

import base64
import datetime
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from fewlabel_models.modalities.inputs import modality_of
from fewlabel_store.files.sinks import Columns, Rows
from fewlabel_store.files.sources.records import Record, Rejected, Source

_EXACT_IN_A_FLOAT = 1 << 53
_TYPED = (".parquet", ".xlsx")


@dataclass(frozen=True)
class Carried:
    """Call `next_row` once for each entry of the source, in order."""

    columns: Columns
    next_row: Callable[[Record | Rejected], dict[str, Any]]


def carried(source: Source, path: Path, output: Path) -> Carried:
    """A table keeps every column. A file is known by its path, a matrix row by its number."""
    if source.cells is None:
        if not modality_of(source.kind).is_numbers:
            return Carried({"id": str, "path": str}, lambda e: {"id": e.where, "path": e.where})
        return Carried({"row": int}, lambda entry: {"row": entry.where.removeprefix("row ")})

    rows, suffix = source.cells(), output.suffix.lower()
    if suffix == ".parquet" == path.suffix.lower():
        import pyarrow.parquet as pq

        schema = pq.read_schema(path)
        types = {name: schema.field(name).type for name in source.columns}
        return Carried(types, lambda _: next(rows))
    columns: Columns = dict.fromkeys(source.columns, _usual_type(suffix))
    if suffix in _TYPED:
        found = column_types(source.cells(), suffix)
        columns |= {name: found[name] for name in columns if name in found}
    convert = cell_converter(columns)
    return Carried(columns, lambda _: convert(next(rows)))


def cell_converter(columns: Columns) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """From a row to those of its cells that are among `columns`, as their types need them."""

    def convert(cells: dict[str, Any]) -> dict[str, Any]:
        row = {name: _json_value(cell) for name, cell in cells.items() if name in columns}
        return {name: _text(cell) if columns[name] is str else cell for name, cell in row.items()}

    return convert


def _usual_type(suffix: str) -> type:
    return object if suffix == ".jsonl" else str


def column_types(rows: Rows, suffix: str) -> Columns:
    """Where the format has types, a column is numeric or boolean if all of it fits without loss."""
    seen: dict[str, set[type]] = {}
    inexact = set()
    for row in rows:
        for name, cell in row.items():
            found = seen.setdefault(name, set())
            if cell is not None:
                found.add(type(_json_value(cell)))
            if isinstance(cell, int) and abs(cell) > _EXACT_IN_A_FLOAT:
                inexact.add(name)
    types: Columns = dict.fromkeys(seen, _usual_type(suffix))
    for name, found in seen.items() if suffix in _TYPED else ():
        if found in ({bool}, {int}, {float}):
            types[name] = found.pop()
        elif found == {int, float} and name not in inexact:
            types[name] = float
    return types


def _json_value(cell: Any) -> Any:
    """The cell itself if JSON can hold it, else a string that spells it."""
    if isinstance(cell, str):
        return cell.encode(errors="backslashreplace").decode()
    if cell is None or isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 1 << 63):
        return cell
    if isinstance(cell, list | tuple):
        return [_json_value(each) for each in cell]
    if isinstance(cell, dict):
        return {_json_value(str(key)): _json_value(each) for key, each in cell.items()}
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    written = orjson.dumps(value).decode()
    return None if written == "null" else written  # NaN.
