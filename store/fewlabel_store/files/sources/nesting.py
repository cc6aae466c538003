"""Rows that lie deeper in a JSON file, and values that lie deeper in a row."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.columns import listed
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.files.sources.tables import Cells, Table, column_key, with_cells


def rows_within(whole: Cells, path: Path, options: ReadOptions) -> list[Any] | None:
    """The rows of an API's reply or of a data frame. None if the object is one row itself."""
    wanted = {column_key(name.partition(".")[0]) for name in options.text_columns or ["text"]}
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        names = list(map(str, whole["columns"]))
        return [
            dict(zip(names, e, strict=False)) if isinstance(e, list) else e for e in whole["data"]
        ]
    if any(column_key(name) in wanted and isinstance(cell, str) for name, cell in whole.items()):
        return None
    if found := dict(_lists_of_objects(whole, "")):
        fitting = [name for name in found if wanted & set(map(column_key, found[name][0]))]
        if len(choices := fitting or list(found)) > 1:
            raise InvalidInput(
                f"{path} holds several lists of rows: {listed(choices)}. Save each to a file."
            )
        return found[choices[0]]
    columns = {n: dict(enumerate(c)) if isinstance(c, list) else c for n, c in whole.items()}
    if not all(isinstance(each, dict) for each in columns.values()) or not columns:
        return None
    if not wanted & set(map(column_key, columns)):  # They are rows, each under its key.
        return list(columns.values())
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    return [{name: column.get(key) for name, column in columns.items()} for key in keys]


def with_nested_columns(table: Table, options: ReadOptions) -> Table:
    """A column that an option reaches into, as `a.b`, is replaced by all of its values."""
    named = [*options.text_columns, *options.tag_columns, *options.other_labels]
    named += filter(
        None, (options.label_column, options.id_column, options.group_column, options.image_column)
    )
    roots = {name.partition(".")[0] for name in named if name not in table.columns}
    if not (roots := roots.intersection(table.columns)):
        return table

    def flat(cells: Cells) -> Cells:
        pairs = (_leaves(n, cell) if n in roots else [(n, cell)] for n, cell in cells.items())
        return {name: cell for each in pairs for name, cell in each}

    table = with_cells(table, flat)
    found = (name for row in table.rows() if isinstance(row, tuple) for name in row[1])
    return replace(table, columns=list(dict.fromkeys(found)))


def _lists_of_objects(value: Any, place: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield place, value
    elif isinstance(value, dict) and place.count(".") < 5:
        for name, inner in value.items():
            yield from _lists_of_objects(inner, f"{place}.{name}".lstrip("."))


def _leaves(name: str, cell: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(cell, list) and cell and isinstance(cell[0], dict):
        cell = dict(enumerate(cell))
    if isinstance(cell, dict) and name.count(".") < 20:
        for key, inner in cell.items():
            yield from _leaves(f"{name}.{key}", inner)
    elif cell is not None:
        yield name, cell
