"""The tables as they are today. Every change here needs a step in `migrations/versions`."""

from functools import lru_cache
from typing import Literal

import sqlalchemy as sa

REVISION = "0003"

Split = Literal["pool", "validation", "test", "pretrain"]
RESERVED = ("validation", "test")
SEARCHABLE = ("pool", *RESERVED)

Ids = tuple[int, ...]
"""A set of classes, rising. An empty one is "none of these"."""


class ClassSet(sa.TypeDecorator[Ids]):
    """Stored as text: the ids, with a space between them."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Ids | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else " ".join(map(str, value))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Ids | None:
        return None if value is None else _ids(value)


@lru_cache(maxsize=10_000)
def _ids(text: str) -> Ids:
    return tuple(map(int, text.split()))


def _key(name: str) -> sa.Column:
    return sa.Column(name, sa.Integer, primary_key=True, autoincrement=False)


def _sparse_index(name: str, column: sa.Column, where: sa.ColumnElement[bool]) -> None:
    sa.Index(name, column, sqlite_where=where, postgresql_where=where)


metadata = sa.MetaData()

project = sa.Table(
    "project",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text),  # Set by the first import.
    sa.Column("seed", sa.Integer, nullable=False),
    sa.Column("vector_width", sa.Integer),
    sa.Column("vector_columns", sa.JSON(none_as_null=True)),
    sa.Column("next_row", sa.Integer, nullable=False),
    sa.Column("arrived_row", sa.Integer, nullable=False),  # `next_row` after the latest arrivals.
    sa.Column("admitted_row", sa.Integer, nullable=False),  # A refit was asked for those before it.
    sa.Column("reserve_cut", sa.Double, nullable=False),
    sa.Column("recalled", sa.Integer, nullable=False),  # Items moved from the pool to the reserve.
    sa.Column("pairing", sa.Text),  # In PostgreSQL: the token that the project's folder holds too.
    sa.Column("identity", sa.Text, nullable=False),  # Random, to tell it from other projects.
    sa.Column("edits", sa.Integer, nullable=False),  # Rises when stored metadata is changed.
)

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("target_precision", sa.Double, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),  # Rises when its head should be refitted.
    sa.Column("locked", sa.Boolean, nullable=False, server_default=sa.false()),  # Its class list.
    sqlite_autoincrement=True,
)

classes = sa.Table(
    "classes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("task_id", sa.Integer, nullable=False),
    sa.Column("key", sa.Text),  # The name without case or stray spaces.
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
    sa.Column("declared", sa.Boolean, nullable=False),
    sa.Column("merged_into", sa.Integer),
    sa.Column("deleted", sa.Boolean, nullable=False, server_default=sa.false()),
    # The task's revision when the class took its name.
    sa.Column("since", sa.Integer, nullable=False, server_default="-1"),
    sa.UniqueConstraint("task_id", "key", name="uq_classes_key"),
    sqlite_autoincrement=True,
)

items = sa.Table(
    "items",
    metadata,
    _key("row"),  # Never reused.
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("hash", sa.Text, nullable=False, index=True),
    sa.Column("group_key", sa.Text),
    sa.Column("split", sa.Text, nullable=False),
    sa.Column("draw", sa.Double, nullable=False),  # The item's place in the seeded random order.
    sa.Column("declared", sa.Boolean, nullable=False),  # The user chose its split.
    sa.Column("captured", sa.Boolean, nullable=False),
    sa.Column("path", sa.Text),
    sa.Column("text", sa.Text),
    sa.Column("vector", sa.LargeBinary),
    sa.Column("metadata", sa.JSON(none_as_null=True)),
    sa.Column("edited", sa.Integer),  # The project's `edits` when its metadata last changed.
    sa.Column("import_id", sa.Integer),
    # The cells of its row that are not its text, id or metadata.
    sa.Column("cells", sa.JSON(none_as_null=True)),
    sa.Index("ix_items_order", "split", "draw"),
)
_sparse_index("ix_items_edited", items.c.edited, items.c.edited.is_not(None))
_sparse_index("ix_items_group", items.c.group_key, items.c.group_key.is_not(None))
_sparse_index("ix_items_captured", items.c.row, items.c.captured == sa.true())

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("task_id", sa.Integer, nullable=False),
    sa.Column("item_row", sa.Integer, nullable=False, index=True),
    sa.Column("action", sa.Text, nullable=False),  # label, settle, skip, undo or aside.
    sa.Column("classes", ClassSet),  # Null in a skip or an undo.
    # Classes with a higher id did not exist yet. Null in history from before format 0003.
    sa.Column("newest_class", sa.Integer),
    sa.Column("reverts", sa.Integer),
    sa.Column("annotator", sa.Text, nullable=False, index=True),
    sa.Column("selection", sa.Text, nullable=False),
    sa.Column("pseudo_classes", ClassSet),  # The pseudo-label that the item had at the time.
    sa.Column("external_id", sa.Text, index=True),
    sa.Column("request_id", sa.Text),
    sa.Column("import_id", sa.Integer),
    sa.Column("model_version", sa.Text),  # Whose answer a piece of feedback is about.
    sa.Column("created_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)
_sparse_index("ix_labels_request", labels.c.request_id, labels.c.request_id.is_not(None))

# The items that a person has answered for, derived from `labels`.
answers = sa.Table(
    "answers",
    metadata,
    _key("task_id"),
    _key("item_row"),
    sa.Column("label_id", sa.Integer, nullable=False),
    sa.Column("classes", ClassSet, nullable=False),
    sa.Column("disputed", sa.Boolean, nullable=False),
    sqlite_with_rowid=False,
)

# What each machine last said of an item. It is no part of the history, and never an answer.
machine_labels = sa.Table(
    "machine_labels",
    metadata,
    _key("task_id"),
    _key("item_row"),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("classes", ClassSet),  # Null if it was asked, and gave no usable reply.
    sa.Column("newest_class", sa.Integer, nullable=False),
    sa.Column("draw", sa.Double, nullable=False),  # The item's, to sample a large source by.
    sa.Column("import_id", sa.Integer),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("ix_machine_labels_order", "task_id", "source", "draw"),
)

imports = sa.Table(
    "imports",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    # The table's columns in order, each with "text" or "id" if that is where its cells went.
    sa.Column("columns", sa.JSON, nullable=False),
    sa.Column("first_row", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

# A table's rows that repeat an earlier row's item, kept so that an export has them too.
repeats = sa.Table(
    "repeats",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("item_row", sa.Integer, nullable=False, index=True),
    sa.Column("after_row", sa.Integer, nullable=False, index=True),  # The newest item at the time.
    sa.Column("cells", sa.JSON, nullable=False),
    sqlite_autoincrement=True,
)

# The reserved items that the audit has reached. See `labels/audit.py`.
audits = sa.Table(
    "audits",
    metadata,
    _key("task_id"),
    _key("item_row"),
    sa.Column("reach", sa.Double, nullable=False),
)

review_counts = sa.Table(
    "review_counts",
    metadata,
    _key("task_id"),
    sa.Column("selection", sa.Text, primary_key=True),
    sa.Column("confirmed", sa.Boolean, primary_key=True),
    sa.Column("deleted", sa.Integer, nullable=False),  # Reviews of items that are gone.
    sa.Column("reported", sa.Integer, nullable=False),  # The highest count given out.
)

leases = sa.Table(
    "leases",
    metadata,
    _key("task_id"),
    _key("item_row"),
    sa.Column("annotator", sa.Text, nullable=False),
    sa.Column("selection", sa.Text, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)


def of_item(table: sa.Table, task_id: int) -> sa.ColumnElement[bool]:
    """Joins `items` with one task's part of `table`."""
    return (table.c.task_id == task_id) & (table.c.item_row == items.c.row)


def items_own(column: sa.Column, task_id: int) -> sa.ScalarSelect:
    """Each item's `column` in one task, or null.

    It is a lookup by key. After an import, PostgreSQL may plan an outer join as two nested scans.
    """
    return (
        sa.select(column).where(of_item(column.table, task_id)).correlate(items).scalar_subquery()
    )
