"""The store in PostgreSQL, which replicas share."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import sqlalchemy as sa

from fewlabel_models.errors import Conflict, InvalidInput, Unavailable
from fewlabel_store.database import schema
from fewlabel_store.database.connections import (
    WAIT_SECONDS,
    Busy,
    Database,
    is_current,
    set_facts,
    upgrade,
)
from fewlabel_store.database.postgres_link import Link

_POLL_SECONDS = 0.05
_BAD_VALUE = ("22", "54")  # The SQLSTATE classes "data exception" and "limit exceeded".

_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
# The server frees the locks of a replica whose machine has vanished, in about ten seconds.
_HOLD = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off;
    SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 2;
    SET LOCAL tcp_keepalives_count = 3; SET LOCAL idle_in_transaction_session_timeout = 0"""
# Writes find their rows by index, whatever the planner believes just after an import.
_WRITE = f"""{_HOLD}; SET LOCAL idle_in_transaction_session_timeout = '120s';
    SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SET LOCAL enable_seqscan = off;
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'"""
# What an extension such as pg_stat_statements or PostGIS brought does not make a database used.
_OWN_COLUMNS = """SELECT relname, attname FROM pg_class LEFT JOIN pg_attribute ON attrelid = oid
    WHERE relnamespace = to_regnamespace(quote_ident(current_schema()))
    AND relkind IN ('r', 'p', 'v', 'm', 'f')
    AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')"""


class Postgres(Database):
    """The database of the project folder that holds `pairing`. It connects when first used."""

    def __init__(self, url: str, pairing: str) -> None:
        link = Link(url)
        self.name, self._pairing = link.name, pairing
        self._unused = f"{pairing} unused"  # Until its first use, a repeated move may refill it.
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            isolation_level="AUTOCOMMIT",  # `_begun` says BEGIN itself.
            pool_size=4,
            max_overflow=12,
            pool_timeout=WAIT_SECONDS,
            pool_pre_ping=True,
            use_native_hstore=False,
            json_serializer=partial(json.dumps, ensure_ascii=False),
            hide_parameters=True,  # Errors reach logs, which hold no user content.
        )
        sa.event.listen(self.engine, "do_connect", lambda *given: link.connect(**given[-1]))

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(_READ)

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(_WRITE)

    @contextmanager
    def lock(
        self, job: str, file_lock: AbstractContextManager, wait: bool
    ) -> Iterator[Callable[[], object]]:
        """Both locks: a file's outlasts a database restart, and this one needs nothing of a volume.

        Waiters queue for the file's, so they use up no connections.
        """
        with self._connection():  # In an outage, fail now rather than one by one in that queue.
            pass
        with file_lock, self._transaction(_HOLD) as connection:
            take = sa.select(sa.func.pg_try_advisory_xact_lock(_key(f"{self._pairing} {job}")))
            while not connection.scalar(take):
                if not wait:
                    raise Busy.with_job(job)
                time.sleep(_POLL_SECONDS)
            try:
                yield partial(connection.exec_driver_sql, "SELECT 1")
            finally:
                _let_go(connection)

    @contextmanager
    def claim(self) -> Iterator[sa.Connection]:
        """Make the tables, to be filled in the same transaction. Refuses a database in use."""
        with self._connection() as connection, _begun(connection, _WRITE):
            if connection.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
                raise InvalidInput(
                    f"The database {self.name} cannot hold every text. "
                    "Create one with `createdb --encoding UTF8 --template template0`."
                )
            if connection.exec_driver_sql("SELECT current_schema()").scalar() is None:
                raise InvalidInput(
                    f"The database {self.name} has no schema that this user's search_path names. "
                    "Make it with CREATE SCHEMA."
                )
            if _pairing_in(connection) not in (None, self._unused):
                raise Conflict(
                    f"The database {self.name} is not empty, and a project needs its own. Name a "
                    "new one in FEWLABEL_DATABASE_URL, or its project's folder with --project."
                )
            upgrade(connection)
            yield connection
            set_facts(connection, pairing=self._unused)
            numbered = (schema.tasks, schema.classes, schema.labels, schema.imports, schema.repeats)
            for table in numbered:  # Copies bring their ids.
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                highest = sa.func.max(table.c.id)
                connection.execute(sa.select(sa.func.setval(sequence, highest)))

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        with self._connection() as connection:
            if not connection.info.get("checked"):  # After an outage, the server may be another.
                self._check(connection)
                connection.info["checked"] = True
            with _begun(connection, begin):
                yield connection

    def _check(self, connection: sa.Connection) -> None:
        with _begun(connection, _READ):
            found = _pairing_in(connection)
            if found not in (self._pairing, self._unused):
                state = "is empty" if found is None else "belongs to another project"
                raise Conflict(
                    f"The database {self.name} {state}, and this folder's store is elsewhere. "
                    "Correct FEWLABEL_DATABASE_URL or --project, or restore a backup."
                )
            current = is_current(connection)
        if not current or found == self._unused:
            with _begun(connection, _WRITE):
                if not current:
                    upgrade(connection)
                set_facts(connection, pairing=self._pairing)

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError as error:
            raise Unavailable(f"Every connection to {self.name} is busy. Retry shortly.") from error
        except sa.exc.DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            cause = str(error.orig).partition("\n")[0].rstrip(".")  # Later lines quote rows.
            if isinstance(error, sa.exc.DataError) or state.startswith(_BAD_VALUE):
                raise InvalidInput(
                    f"PostgreSQL cannot take one of the values: {cause}. Nothing was changed. "
                    "Remove NUL characters, and shorten very long ids and names."
                ) from error
            # These two are a standby that cannot be written, and a missing privilege.
            refused = isinstance(error, sa.exc.OperationalError) or state in ("25006", "42501")
            if refused or error.connection_invalidated:
                raise Unavailable(
                    f"The database {self.name} cannot be used: {cause}. Retry shortly; if it "
                    "lasts, check the server and FEWLABEL_DATABASE_URL."
                ) from error
            raise


@contextmanager
def _begun(connection: sa.Connection, begin: str) -> Iterator[None]:
    with connection.begin():
        connection.exec_driver_sql(begin)
        if begin == _WRITE:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_key("write"))))
        yield


def _let_go(connection: sa.Connection) -> None:
    """A job that has ended well, such as a long `train`, is not failed by a lock that it lost."""
    try:
        connection.rollback()
    except sa.exc.DBAPIError:
        connection.invalidate()


def _key(name: str) -> sa.BindParameter[int]:
    digest = hashlib.blake2b(f"fewlabel {name}".encode(), digest_size=8).digest()
    return sa.literal(int.from_bytes(digest, signed=True), sa.BigInteger)


def _pairing_in(connection: sa.Connection) -> str | None:
    """None in an empty database, and "" in one that is not fewlabel's."""
    columns = connection.exec_driver_sql(_OWN_COLUMNS).all()
    if ("project", "pairing") in columns:
        return connection.scalar(sa.select(schema.project.c.pairing)) or ""
    return "" if columns else None
