"""Changing stored items' metadata."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from fewlabel_store.database.connections import facts, set_facts, where_in
from fewlabel_store.database.schema import items
from fewlabel_store.items.catalog import rows_by_id
from fewlabel_store.project import Project

Changes = Mapping[str, Any]
"""New values by column. None removes one, and a column that is left out stays."""


def update(project: Project, changes: Sequence[tuple[str, Changes]]) -> int:
    with project.database.write() as connection:
        rows = rows_by_id(connection, [item_id for item_id, _ in changes])
        return merge(connection, [(row, new) for row, (_, new) in zip(rows, changes, strict=True)])


def merge(connection: sa.Connection, changes: Sequence[tuple[int, Changes]]) -> int:
    """Returns how many items now differ."""
    query, rows = sa.select(*items.c["row", "metadata"]), {row for row, _ in changes}
    old = {row: held or {} for row, held in where_in(connection, query, items.c.row, rows)}
    new = {row: dict(held) for row, held in old.items()}
    for row, values in changes:
        for name, value in values.items():
            if value is not None:
                new[row][name] = value
            elif new[row].get(name) is not None:
                del new[row][name]
    if changed := [
        {"at": row, "metadata": new[row] or None} for row in new if new[row] != old[row]
    ]:
        set_facts(connection, edits=(edits := facts(connection).edits + 1))
        edit = sa.update(items).where(items.c.row == sa.bindparam("at")).values(edited=edits)
        connection.execute(edit, changed)
    return len(changed)
