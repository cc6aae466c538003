"""Create the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: type[sa.types.TypeEngine]) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def upgrade() -> None:
    project = op.create_table(
        "project",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text),
        sa.Column("vector_width", sa.Integer),
        sa.Column("vector_columns", sa.JSON),
        *(_required(name, sa.Integer) for name in ("seed", "next_row", "revision", "recalled")),
        _required("reserve_cut", sa.Double),
    )
    first = {"id": 1, "seed": 0, "next_row": 0, "revision": 0, "recalled": 0, "reserve_cut": 0.1}
    op.bulk_insert(project, [first])
    op.create_table(
        "classes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, unique=True),
        _required("name", sa.Text),
        sa.Column("description", sa.Text),
        _required("declared", sa.Boolean),
        sa.Column("merged_into", sa.Integer),
    )
    op.create_table(
        "items",
        sa.Column("row", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("hash", sa.Text, nullable=False, index=True),
        sa.Column("group_key", sa.Text),
        _required("split", sa.Text),
        _required("draw", sa.Double),
        *(_required(name, sa.Boolean) for name in ("declared", "reached", "captured", "disputed")),
        sa.Column("label_id", sa.Integer),
        sa.Column("class_id", sa.Integer),
        sa.Column("path", sa.Text),
        sa.Column("text", sa.Text),
        sa.Column("vector", sa.LargeBinary),
        sa.Column("metadata", sa.JSON),
    )
    op.create_index("ix_items_order", "items", ["split", "draw"])
    for name, column, where in [
        ("ix_items_group", "group_key", sa.column("group_key").is_not(None)),
        ("ix_items_answered", "label_id", sa.column("label_id").is_not(None)),
        ("ix_items_captured", "row", sa.column("captured") == sa.true()),
    ]:
        op.create_index(name, "items", [column], sqlite_where=where, postgresql_where=where)
    op.create_table(
        "labels",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("item_row", sa.Integer, nullable=False, index=True),
        _required("action", sa.Text),
        sa.Column("class_id", sa.Integer),
        sa.Column("reverts", sa.Integer),
        sa.Column("annotator", sa.Text, nullable=False, index=True),
        _required("selection", sa.Text),
        sa.Column("pseudo_class_id", sa.Integer),
        sa.Column("external_id", sa.Text, index=True),
        _required("created_at", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "leases",
        sa.Column("item_row", sa.Integer, primary_key=True, autoincrement=False),
        _required("annotator", sa.Text),
        _required("selection", sa.Text),
        _required("expires_at", sa.Double),
    )
