"""Give classes, history, audit and leases to a first task, and make an answer a set of classes."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_AS_SET = "COALESCE(CAST(class_id AS TEXT), '')"


def _required(name: str, kind: type[sa.types.TypeEngine], default: str | None = None) -> sa.Column:
    return sa.Column(name, kind, nullable=False, server_default=default)


def _flag(name: str) -> sa.Column:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _key(name: str, kind: type[sa.types.TypeEngine] = sa.Integer) -> sa.Column:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def upgrade() -> None:
    _first_task()
    _answers_and_audits()
    _history()
    _machine_labels()
    _imports()
    _rekey(
        "leases",
        _key("item_row"),
        _required("annotator", sa.Text),
        _required("selection", sa.Text),
        _required("expires_at", sa.Double),
    )
    _rekey(
        "review_counts",
        _key("selection", sa.Text),
        _key("confirmed", sa.Boolean),
        _required("deleted", sa.Integer),
        _required("reported", sa.Integer),
    )
    for name in ("arrived_row", "admitted_row", "edits"):
        op.add_column("project", _required(name, sa.Integer, "0"))
    op.execute("UPDATE project SET arrived_row = next_row, admitted_row = next_row")
    op.add_column("project", _required("identity", sa.Text, secrets.token_hex(8)))


def _first_task() -> None:
    """It takes over the project's revision, which bundles and `classes.since` refer to."""
    op.create_table(
        "tasks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        _required("kind", sa.Text),
        _required("target_precision", sa.Double),
        _required("revision", sa.Integer),
        _flag("locked"),
        sqlite_autoincrement=True,
    )
    op.execute(
        "INSERT INTO tasks (name, kind, target_precision, revision) "
        "SELECT 'label', 'class', 0.95, revision FROM project"
    )
    op.drop_column("project", "revision")
    with op.batch_alter_table(
        "classes",
        naming_convention={"uq": "%(table_name)s_%(column_0_name)s_key"},  # As in PostgreSQL.
        table_kwargs={"sqlite_autoincrement": True},
    ) as classes:
        classes.add_column(_required("task_id", sa.Integer, "1"))
        classes.add_column(_flag("deleted"))
        classes.drop_constraint("classes_key_key", type_="unique")
        classes.create_unique_constraint("uq_classes_key", ["task_id", "key"])


def _answers_and_audits() -> None:
    op.create_table(
        "answers",
        _key("task_id"),
        _key("item_row"),
        _required("label_id", sa.Integer),
        _required("classes", sa.Text),
        _required("disputed", sa.Boolean),
        sqlite_with_rowid=False,
    )
    op.execute(
        f'INSERT INTO answers SELECT 1, "row", label_id, {_AS_SET}, disputed FROM items '
        "WHERE label_id IS NOT NULL"
    )
    op.create_table("audits", _key("task_id"), _key("item_row"), _required("reach", sa.Double))
    for half in ("validation", "test"):
        reached = f"FROM items WHERE split = '{half}' AND reached"
        reach = f"SELECT COALESCE(MAX(draw), 1) {reached} AND NOT declared"
        op.execute(f'INSERT INTO audits SELECT 1, "row", ({reach}) {reached}')
    op.drop_index("ix_items_answered", "items")
    for name in ("reached", "label_id", "class_id", "disputed"):
        op.drop_column("items", name)


def _history() -> None:
    for column in (
        _required("task_id", sa.Integer, "1"),
        sa.Column("classes", sa.Text),
        sa.Column("newest_class", sa.Integer),
        sa.Column("pseudo_classes", sa.Text),
        sa.Column("request_id", sa.Text),
        sa.Column("import_id", sa.Integer),
        sa.Column("model_version", sa.Text),
    ):
        op.add_column("labels", column)
    op.execute(
        f"UPDATE labels SET classes = {_AS_SET}, pseudo_classes = CAST(pseudo_class_id AS TEXT) "
        "WHERE action IN ('label', 'settle')"
    )
    op.execute(
        "UPDATE labels SET selection = 'audit' WHERE selection = 'import' "
        'AND item_row IN (SELECT "row" FROM items WHERE declared)'
    )
    for name in ("class_id", "pseudo_class_id"):
        op.drop_column("labels", name)
    _sparse_index("ix_labels_request", "labels", "request_id")


def _machine_labels() -> None:
    op.create_table(
        "machine_labels",
        _key("task_id"),
        _key("item_row"),
        _key("source", sa.Text),
        sa.Column("classes", sa.Text),
        _required("newest_class", sa.Integer),
        _required("draw", sa.Double),
        sa.Column("import_id", sa.Integer),
        _required("created_at", sa.Double),
        sa.Index("ix_machine_labels_order", "task_id", "source", "draw"),
    )


def _imports() -> None:
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        _required("name", sa.Text),
        _required("columns", sa.JSON),
        _required("first_row", sa.Integer),
        _required("created_at", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "repeats",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("item_row", sa.Integer, nullable=False, index=True),
        sa.Column("after_row", sa.Integer, nullable=False, index=True),
        _required("cells", sa.JSON),
        sqlite_autoincrement=True,
    )
    for name, kind in (("edited", sa.Integer), ("import_id", sa.Integer), ("cells", sa.JSON)):
        op.add_column("items", sa.Column(name, kind))
    _sparse_index("ix_items_edited", "items", "edited")


def _sparse_index(name: str, table: str, column: str) -> None:
    given = sa.column(column).is_not(None)
    op.create_index(name, table, [column], sqlite_where=given, postgresql_where=given)


def _rekey(name: str, *columns: sa.Column) -> None:
    """Put the task at the head of a small table's key."""
    rows = op.get_bind().execute(sa.text(f"SELECT * FROM {name}")).mappings().all()
    op.drop_table(name)
    table = op.create_table(name, _key("task_id"), *columns)
    op.bulk_insert(table, [{"task_id": 1, **row} for row in rows])
