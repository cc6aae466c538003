"""The tables as they are today. Every change here needs a step in `migrations/versions`."""

from typing import Literal

import sqlalchemy as sa

REVISION = "0002"

Split = Literal["pool", "validation", "test", "pretrain"]
RESERVED = ("validation", "test")
SEARCHABLE = ("pool", *RESERVED)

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
    sa.Column("revision", sa.Integer, nullable=False),  # Rises when a head should be refitted.
    sa.Column("reserve_cut", sa.Double, nullable=False),
    sa.Column("recalled", sa.Integer, nullable=False),  # Items moved from the pool to the reserve.
    sa.Column("pairing", sa.Text),  # In PostgreSQL: the token that the project's folder holds too.
)

classes = sa.Table(
    "classes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, unique=True),  # The name without case or stray spaces.
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
    sa.Column("declared", sa.Boolean, nullable=False),
    sa.Column("merged_into", sa.Integer),
    # The project's revision when the class took its name.
    sa.Column("since", sa.Integer, nullable=False, server_default="-1"),
)

items = sa.Table(
    "items",
    metadata,
    sa.Column("row", sa.Integer, primary_key=True, autoincrement=False),  # Never reused.
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("hash", sa.Text, nullable=False, index=True),
    sa.Column("group_key", sa.Text),
    sa.Column("split", sa.Text, nullable=False),
    sa.Column("draw", sa.Double, nullable=False),  # The item's place in the seeded random order.
    sa.Column("declared", sa.Boolean, nullable=False),  # The user chose its split.
    sa.Column("reached", sa.Boolean, nullable=False),  # The audit order has come to it.
    sa.Column("captured", sa.Boolean, nullable=False),
    # The next three are derived from the item's history in `labels`.
    sa.Column("label_id", sa.Integer),
    sa.Column("class_id", sa.Integer),
    sa.Column("disputed", sa.Boolean, nullable=False),
    sa.Column("path", sa.Text),
    sa.Column("text", sa.Text),
    sa.Column("vector", sa.LargeBinary),
    sa.Column("metadata", sa.JSON(none_as_null=True)),
    sa.Index("ix_items_order", "split", "draw"),
)


def _sparse_index(name: str, column: str, where: sa.ColumnElement[bool]) -> None:
    sa.Index(name, items.c[column], sqlite_where=where, postgresql_where=where)


ANSWERED = items.c.label_id.is_not(None)
_sparse_index("ix_items_group", "group_key", items.c.group_key.is_not(None))
_sparse_index("ix_items_answered", "label_id", ANSWERED)
_sparse_index("ix_items_captured", "row", items.c.captured == sa.true())

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("item_row", sa.Integer, nullable=False, index=True),
    sa.Column("action", sa.Text, nullable=False),  # label, settle, skip or undo.
    sa.Column("class_id", sa.Integer),  # Null in a label means "none of these".
    sa.Column("reverts", sa.Integer),
    sa.Column("annotator", sa.Text, nullable=False, index=True),
    sa.Column("selection", sa.Text, nullable=False),
    sa.Column("pseudo_class_id", sa.Integer),  # The pseudo-label that the item had at the time.
    sa.Column("external_id", sa.Text, index=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

review_counts = sa.Table(
    "review_counts",
    metadata,
    sa.Column("selection", sa.Text, primary_key=True),
    sa.Column("confirmed", sa.Boolean, primary_key=True),
    sa.Column("deleted", sa.Integer, nullable=False),  # Reviews of items that are gone.
    sa.Column("reported", sa.Integer, nullable=False),  # The highest count given out.
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("item_row", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("annotator", sa.Text, nullable=False),
    sa.Column("selection", sa.Text, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)
