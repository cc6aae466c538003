"""Filters on metadata. A column that is filtered on is kept in memory, as two arrays by row."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from fewlabel_models.errors import InvalidInput
from fewlabel_store.database.connections import facts
from fewlabel_store.database.schema import items
from fewlabel_store.project import Project

Value = str | int | float | bool
Rule = Value | list[Value] | Mapping[str, Value]
"""A value, any of several, or a range of numbers or dates with the keys of `_COMPARISONS`."""

_COMPARISONS = {"gt": np.greater, "gte": np.greater_equal, "lt": np.less, "lte": np.less_equal}
_COLUMNS_KEPT = 12
_DAY = 86_400 - 1e-6


class MetadataColumns:
    """Safe to share between threads. Each use first reads what was added or changed."""

    def __init__(self, project: Project) -> None:
        self._project, self._column = project, lru_cache(_COLUMNS_KEPT)(_Column)

    def matching(self, name: str, rule: Rule) -> np.ndarray:
        """A flag for each row. Those of deleted items mean nothing."""
        if '"' in name or "\\" in name:
            raise InvalidInput(f"Cannot filter on {name!r}: its name has a quote or backslash.")
        keys, amounts = self._column(name).current(self._project)
        if isinstance(rule, Mapping):
            within = [_COMPARISONS[how](amounts, _bound(how, each)) for how, each in rule.items()]
            return np.logical_and.reduce(within)
        values = rule if isinstance(rule, list) else [rule]
        return _among(keys, np.array([*{key for e in values for key in _keys_of(e)}], np.int64))


class _Column:
    def __init__(self, name: str) -> None:
        self._name, self._edits, self._lock = name, 0, threading.Lock()
        self._keys, self._amounts = np.zeros(0, np.int64), np.zeros(0)

    def current(self, project: Project) -> tuple[np.ndarray, np.ndarray]:
        with self._lock, project.database.read() as connection:
            now, held = facts(connection), len(self._keys)
            if now.next_row > held:
                self._keys = np.r_[self._keys, np.zeros(now.next_row - held, np.int64)]
                self._amounts = np.r_[self._amounts, np.full(now.next_row - held, np.nan)]
                try:
                    self._read(connection, (items.c.row >= held) & items.c.metadata.is_not(None))
                except BaseException:
                    self._keys, self._amounts = self._keys[:held], self._amounts[:held]
                    raise
            if held and now.edits > self._edits:
                self._read(connection, items.c.edited > self._edits)
            self._edits = now.edits
            return self._keys, self._amounts

    def _read(self, connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
        query = sa.select(items.c.row, sa.cast(items.c.metadata, sa.Text)).where(which)
        encoded = lru_cache(10_000, typed=True)(lambda value: (_key(value), _amount(value)))
        for page in connection.execute(query.execution_options(yield_per=20_000)).partitions():
            rows = [row for row, _ in page]
            found = [encoded(orjson.loads(held or "{}").get(self._name)) for _, held in page]
            self._keys[rows], self._amounts[rows] = zip(*found, strict=True)


def _among(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """As `np.isin`, but a table of their last 16 bits first rules out most keys in one pass."""
    table = np.zeros(2**16, bool)
    table[wanted.astype(np.uint16)] = True
    flags = table.take(keys.astype(np.uint16))
    likely = np.flatnonzero(flags)
    flags[likely] = np.isin(keys[likely], wanted)
    return flags


def _key(value: Any) -> int:
    """Equal for equal texts, and for equal numbers. True is 1."""
    if value is None or isinstance(value, str):
        return 0 if value is None else hash(f" {value}")
    return hash(f"#{int(value) if value == int(value) else value}")


def _keys_of(value: Value) -> set[int]:
    """A CSV keeps every value as text, while JSON keeps numbers."""
    keys = {
        _key(value),
        _key(str(value)),
        _key(str(value).lower() if type(value) is bool else value),
    }
    with suppress(ValueError, OverflowError):
        keys.add(_key(int(value) if str(value).isdecimal() else float(value)))
    return keys


def _amount(value: Any) -> float:
    """A number, or an ISO date as Unix time. One with no zone is in UTC."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    with suppress(TypeError, ValueError):
        moment = datetime.fromisoformat(value.strip() if isinstance(value, str) else value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan


def _bound(how: str, value: Value) -> float:
    """A date with no time stands for its whole day."""
    if np.isnan(amount := _amount(value)):
        raise InvalidInput(f"{value!r:.40} is neither a number nor a date such as 2026-03-31.")
    if how in ("gt", "lte") and "-" in str(value):
        with suppress(ValueError):
            date.fromisoformat(str(value))
            return amount + _DAY
    return amount
