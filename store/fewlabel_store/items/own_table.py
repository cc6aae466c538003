"""The user's own columns and rows, as they were imported, for an export."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from fewlabel_store.database.schema import imports, items, repeats
from fewlabel_store.files.own_columns import cell_converter, column_types
from fewlabel_store.files.sinks import Columns
from fewlabel_store.files.sources.tables import column_key
from fewlabel_store.project import Project


class OwnTable:
    """`columns` has the user's in their order, and then the rest of `ours`.

    One of theirs that has the name of one of ours, but not its values, gets "your_" in front.
    """

    def __init__(self, project: Project, ours: Columns, suffix: str) -> None:
        self._project, self._names = project, dict[str, str]()
        query = sa.select(*imports.c["id", "columns"]).order_by(imports.c.id)
        with project.database.read() as connection:
            self._roles = {at: dict(columns) for at, columns in connection.execute(query)}
        held = column_types(self._all_cells(), suffix)
        listed = [pair for roles in self._roles.values() for pair in roles.items()]
        listed += [(name, None) for name in held if name not in dict(listed)]
        self.columns: Columns = {}
        taken = set(map(column_key, ours))
        for name, role in listed:
            if role in ours and column_key(name) == role:
                self.columns[role] = ours[role]
            elif name not in self._names:
                self._names[name] = shown = _free(name, taken)
                taken.add(column_key(shown))
                self.columns[shown] = str if role else held.get(name, str)
        self._convert = cell_converter({old: self.columns[new] for old, new in self._names.items()})
        self.columns |= ours

    def rows(self, first: int, last: int) -> Iterator[tuple[int, dict[str, Any], dict]]:
        """The table's rows that stand among these items: the item's row, its cells and roles."""
        among = sa.select(*items.c["row", "import_id", "metadata", "cells"]).order_by(items.c.row)
        among = among.where(items.c.row.between(first, last), items.c.split != "pretrain")
        again = sa.select(*repeats.c["after_row", "item_row", "cells"], items.c.import_id)
        again = again.join_from(repeats, items, repeats.c.item_row == items.c.row)
        again = again.where(repeats.c.after_row.between(first, last), items.c.split != "pretrain")
        found: dict[int, list[Any]] = defaultdict(list)
        with self._project.database.read() as connection:
            for row, import_id, metadata, cells in connection.execute(among):
                found[row].append((row, (metadata or {}) | (cells or {}), import_id))
            for each in connection.execute(again.order_by(repeats.c.id)):
                found[each.after_row].append((each.item_row, each.cells, each.import_id))
        for at in sorted(found):
            for row, cells, import_id in found[at]:
                yield row, cells, self._roles.get(import_id, {})

    def beside(self, ours: dict[str, Any], cells: dict[str, Any], roles: dict) -> dict[str, Any]:
        cells = cells | {name: ours.get(role) for name, role in roles.items() if role}
        return {self._names[name]: cell for name, cell in self._convert(cells).items()} | ours

    def _all_cells(self) -> Iterator[dict[str, Any]]:
        for column in (items.c.metadata, items.c.cells, repeats.c.cells):
            query = sa.select(column).where(column.is_not(None)).execution_options(yield_per=5000)
            with self._project.database.read() as connection:
                yield from connection.scalars(query)


def _free(name: str, taken: Collection[str]) -> str:
    while column_key(name) in taken:
        name = f"your_{name}"
    return name
