"""Connections and transactions. Writers take turns; readers see one moment and never wait."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from fewlabel_models.chunks import batches
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_store.database import schema

WAIT_SECONDS = 30
"""How long a writer waits for its turn."""

MAX_PARAMETERS = 5000
"""The most values that one statement lists, well within either database's limit."""


class Busy(Conflict):
    code = "busy"

    @classmethod
    def with_job(cls, job: str) -> "Busy":
        return cls(f"Another `{job}` is running in this project. Wait for it to end.")


class Database(ABC):
    """What SQLite and PostgreSQL each provide. Every query is written once, above this."""

    engine: sa.Engine

    @abstractmethod
    def read(self) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def write(self) -> AbstractContextManager[sa.Connection]:
        """One writer at a time, on disk before this returns."""

    @contextmanager
    def lock(
        self, job: str, file_lock: AbstractContextManager, wait: bool
    ) -> Iterator[Callable[[], object]]:
        """Hold `job`. Yields a function that raises if the hold has been lost."""
        with file_lock:
            yield lambda: None

    def prepare_for_import(self, items: int) -> None:  # noqa: B027
        """Tune this process for many writes to a store that holds about that many `items`."""

    def forget_deleted(self) -> bool:
        """Drop what still holds deleted rows, where we can. False means "try again later"."""
        return True


def is_current(connection: sa.Connection) -> bool:
    """Whether the store has today's format. A newer one is refused."""
    found = None
    if sa.inspect(connection).has_table("alembic_version"):
        found = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if found is not None and found > schema.REVISION:
        raise InvalidInput(
            f"This project has store format {found}; this fewlabel reads up to "
            f"{schema.REVISION}. Upgrade fewlabel."
        )
    return found == schema.REVISION


def upgrade(connection: sa.Connection) -> None:
    from alembic import command, config  # Slow to import, and rarely needed.

    settings = config.Config()
    settings.set_main_option("script_location", "fewlabel_store.database:migrations")
    settings.attributes["connection"] = connection
    command.upgrade(settings, "head")


def is_postgres(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def now(connection: sa.Connection) -> float:
    """Unix time by the database's clock, so that replicas' own clocks need not agree."""
    if is_postgres(connection):
        clock = sa.extract("epoch", sa.func.clock_timestamp())
        return float(connection.scalars(sa.select(clock)).one())
    return time.time()


def where_in(
    connection: sa.Connection, query: sa.Select, column: sa.ColumnElement, values: Iterable[Any]
) -> list[sa.Row]:
    """Run `query` for any number of `values`, past the database's limit on parameters."""
    query = query.where(column.in_(sa.bindparam("wanted", expanding=True)))
    return [
        row
        for batch in batches(values, MAX_PARAMETERS)
        for row in connection.execute(query, {"wanted": batch})
    ]


def insert_many(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Column by column, since SQLAlchemy's own work on each row takes longer than SQLite's."""
    if is_postgres(connection):
        connection.execute(sa.insert(table), rows)
        return
    statement, columns = sa.insert(table).compile(connection, column_keys=[*rows[0]]), []
    for name in statement.positiontup or ():
        values: list[Any] = [row[name] for row in rows]
        convert = (
            table.c[name].type.dialect_impl(connection.dialect).bind_processor(connection.dialect)
        )
        columns.append(
            [None if each is None else convert(each) for each in values] if convert else values
        )
    connection.exec_driver_sql(str(statement), list(zip(*columns, strict=True)))


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert `rows`, each in place of any that has its primary key."""
    if rows:
        insert = (postgresql if is_postgres(connection) else sqlite).insert(table)
        rest = {each.name: insert.excluded[each.name] for each in table.c if not each.primary_key}
        connection.execute(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=rest), rows
        )


def facts(connection: sa.Connection) -> sa.Row:
    """The single row of `schema.project`."""
    return connection.execute(sa.select(schema.project)).one()


def set_facts(connection: sa.Connection, **values: Any) -> None:
    connection.execute(sa.update(schema.project).values(**values))
