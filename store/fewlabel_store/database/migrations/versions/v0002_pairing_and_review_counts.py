"""Pair a database with its folder, date the classes, and keep review counts apart from labels."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("project", sa.Column("pairing", sa.Text))
    op.add_column("classes", sa.Column("since", sa.Integer, nullable=False, server_default="-1"))
    op.create_table(
        "review_counts",
        sa.Column("selection", sa.Text, primary_key=True),
        sa.Column("confirmed", sa.Boolean, primary_key=True),
        sa.Column("deleted", sa.Integer, nullable=False),
        sa.Column("reported", sa.Integer, nullable=False),
    )
