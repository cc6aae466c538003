"""Vectors from a table: its numeric columns, or one column that holds lists of numbers."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from statistics import mode
from typing import Any

import numpy as np

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.vector import checked_vector
from fewlabel_store.files.sources.tables import Cells, is_blank

_NUMBER = re.compile(r"\s*[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?\s*")
_LIST = re.compile(r"\s*\[\s*[+-]?[\d.]")


def is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_NUMBER.fullmatch(cell))
    return isinstance(cell, int | float | Decimal)


def is_number_list(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_LIST.match(cell))
    return isinstance(cell, list) and bool(cell) and is_number(cell[0])


def columns_holding(
    test: Callable[[Any], bool], columns: Sequence[str], sample: Sequence[Cells]
) -> list[str]:
    """Columns where half the filled cells pass, so that a stray "n/a" costs a row, not a column."""

    def holds(column: str) -> bool:
        passes = [test(row[column]) for row in sample if not is_blank(row.get(column))]
        return bool(passes) and 2 * sum(passes) >= len(passes)

    return [column for column in columns if holds(column)]


def list_reader(column: str, sample: Sequence[Cells]) -> Callable[[Cells], np.ndarray]:
    """Reads lists, or lists written as JSON. Each must have the sample's usual length."""

    def parse(cells: Cells) -> np.ndarray:
        value = cells.get(column)
        if isinstance(value, str):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        return checked_vector(value)

    lengths = []
    for cells in sample:
        with suppress(InvalidInput):
            lengths.append(len(parse(cells)))
    length = mode(lengths) if lengths else None

    def read(cells: Cells) -> np.ndarray:
        vector = parse(cells)
        if length not in (None, len(vector)):
            raise InvalidInput(f"The vector has {len(vector)} numbers; the others have {length}.")
        return vector

    return read


def numbers_reader(columns: Sequence[str], *, decimal_comma: bool) -> Callable[[Cells], np.ndarray]:
    def read(cells: Cells) -> np.ndarray:
        numbers = []
        for column in columns:
            cell: Any = cells.get(column)
            try:
                numbers.append(float(cell.replace(",", ".") if decimal_comma else cell))
            except (TypeError, ValueError, OverflowError):
                found = "is blank" if is_blank(cell) else f"holds {cell!r:.40}"
                raise InvalidInput(
                    f"Column {column!r} {found}. Give a plain number such as 1234.5."
                ) from None
        return checked_vector(numbers)

    return read
