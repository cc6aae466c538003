"""Connections and transactions. Writers take turns; readers see one moment and never wait."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from fewlabel_models.errors import InvalidInput, Unavailable
from fewlabel_store import schema

T = TypeVar("T")

_WAIT_SECONDS = 30


class Database:
    def __init__(self, path: Path) -> None:
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _WAIT_SECONDS},
            max_overflow=-1,
            json_serializer=partial(json.dumps, ensure_ascii=False),  # SQLite matches raw keys.
            hide_parameters=True,  # Errors reach logs, which hold no user content.
        )
        sa.event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One writer at a time, on disk before this returns."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except sa.exc.OperationalError as error:
            raise Unavailable(
                f"The project's database cannot be used: {error.orig}. Nothing was changed. "
                "Check its disk space and permissions, then retry."
            ) from error
        except sa.exc.DatabaseError as error:
            if type(error) is not sa.exc.DatabaseError:
                raise
            raise Unavailable(
                f"The project's database is damaged: {error.orig}. Restore it from a backup."
            ) from error

    def forget_deleted(self) -> bool:
        """Drop the write-ahead log, which still holds the old pages of deleted rows.

        Returns False if a long read is using it. Waiting for that would stall every writer.
        """
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout=200")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_WAIT_SECONDS * 1000}")

    def copy_to(self, path: Path) -> None:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def migrate(self) -> None:
        with self.read() as connection:
            found = None
            if sa.inspect(connection).has_table("alembic_version"):
                found = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if found == schema.REVISION:
            return
        if found is not None and found > schema.REVISION:
            raise InvalidInput(
                f"This project has store format {found}; this fewlabel reads up to "
                f"{schema.REVISION}. Upgrade fewlabel."
            )
        from alembic import command, config  # Slow to import, and rarely needed.

        settings = config.Config()
        settings.set_main_option("script_location", "fewlabel_store:migrations")
        with self.write() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `_transaction` says BEGIN itself.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "cache_size=-65536"):
        connection.execute(f"PRAGMA {pragma}")


def batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def where_in(
    connection: sa.Connection, query: sa.Select, column: sa.ColumnElement, values: Iterable[Any]
) -> list[sa.Row]:
    """Run `query` for any number of `values`, past the database's limit on parameters."""
    query = query.where(column.in_(sa.bindparam("wanted", expanding=True)))
    return [
        row
        for batch in batches(values, 5000)
        for row in connection.execute(query, {"wanted": batch})
    ]


def facts(connection: sa.Connection) -> sa.Row:
    """The single row of `schema.project`."""
    return connection.execute(sa.select(schema.project)).one()


def set_facts(connection: sa.Connection, **values: Any) -> None:
    connection.execute(sa.update(schema.project).values(**values))


def ask_for_refit(connection: sa.Connection) -> None:
    set_facts(connection, revision=schema.project.c.revision + 1)
