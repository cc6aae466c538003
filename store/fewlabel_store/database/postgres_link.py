"""Connections to PostgreSQL that give up within seconds on a server that has gone silent."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout
from psycopg.pq import TransactionStatus

from fewlabel_models.errors import InvalidInput

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_DEFAULTS = {
    "connect_timeout": 3,
    "application_name": "fewlabel",
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
_PATIENCE_SECONDS = 2
_LONGEST_STATEMENT_SECONDS = 120
_REST_SECONDS = 1
_TICK_SECONDS = 0.25


@dataclass(eq=False)
class _Wait:
    """A call that waits for the server. Shutting its `line` down makes it fail."""

    line: socket.socket
    since: float
    quick: bool
    """Outside a transaction come only pings and BEGIN, which a live server answers at once."""
    cut: bool = False


class Link:
    """One server. While it hangs, one caller at a time waits to find out; the rest fail at once."""

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | _parsed(url) | {"client_encoding": "utf8"}
        given = self._parameters.get
        place = ":".join(str(given(part)) for part in ("host", "port") if given(part))
        self.name = f"{place}/{given('dbname', '')}"
        self._hung_at: float | None = None
        self._trial = threading.Lock()
        self._waits: set[_Wait] = set()
        self._watcher: threading.Thread | None = None
        self._guard = threading.Lock()

    def connect(self, **options: Any) -> psycopg.Connection:
        if self._hung_at is None:
            return self._connect(options)
        if time.monotonic() - self._hung_at < _REST_SECONDS or not self._trial.acquire(False):
            raise ConnectionTimeout("it does not answer")
        try:
            return self._connect(options)
        finally:
            self._trial.release()

    @contextmanager
    def watching(self, connection: psycopg.Connection) -> Iterator[None]:
        """TCP notices a dead network, but not a frozen server or a proxy with nothing behind it."""
        quick = connection.info.transaction_status == TransactionStatus.IDLE
        with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
            with self._guard:
                self._waits.add(wait := _Wait(line, time.monotonic(), quick))
                if not (self._watcher and self._watcher.is_alive()):
                    self._watcher = threading.Thread(target=self._watch, daemon=True)
                    self._watcher.start()
            try:
                yield
            finally:
                with self._guard:
                    self._waits.remove(wait)
                if wait.cut:
                    connection.close()
                    raise psycopg.OperationalError("it stopped answering")

    def _watch(self) -> None:
        """A statement may take long, provided that the server still greets newcomers."""
        asked, hung = 0.0, False
        while True:
            time.sleep(0 if hung else _TICK_SECONDS)
            with self._guard:
                if not self._waits:
                    self._watcher = None
                    return
                now = time.monotonic()
                late = [wait for wait in self._waits if now - wait.since > _PATIENCE_SECONDS]
                for wait in late:
                    if hung or wait.quick or now - wait.since > _LONGEST_STATEMENT_SECONDS:
                        wait.cut = True
                        with suppress(OSError):
                            wait.line.shutdown(socket.SHUT_RDWR)
            hung = False
            if now - asked > _PATIENCE_SECONDS and not all(wait.cut for wait in late):
                hung, asked = self._hangs(), time.monotonic()

    def _hangs(self) -> bool:
        with suppress(psycopg.Error):  # A refusal is an answer too.
            self.connect().close()
        return self._hung_at is not None

    def _connect(self, options: dict[str, Any]) -> psycopg.Connection:
        hung_at = None
        try:
            connection = _Connection.connect(**options | self._parameters, prepare_threshold=None)
        except ConnectionTimeout:
            hung_at = time.monotonic()
            raise
        finally:
            self._hung_at = hung_at
        connection.link = self
        connection.cursor_factory, connection.server_cursor_factory = _Cursor, _ServerCursor
        return connection


def _watched(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        connection = self.connection
        with nullcontext() if connection.closed else connection.link.watching(connection):
            return method(self, *arguments, **options)

    return call


class _Connection(psycopg.Connection):
    link: Link
    commit = _watched(psycopg.Connection.commit)
    rollback = _watched(psycopg.Connection.rollback)


class _Cursor(psycopg.Cursor):
    execute = _watched(psycopg.Cursor.execute)
    executemany = _watched(psycopg.Cursor.executemany)


class _ServerCursor(psycopg.ServerCursor):
    execute = _watched(psycopg.ServerCursor.execute)
    fetchmany = _watched(psycopg.ServerCursor.fetchmany)
    fetchall = _watched(psycopg.ServerCursor.fetchall)
    close = _watched(psycopg.ServerCursor.close)


def _parsed(url: str) -> dict[str, Any]:
    """No error quotes the URL. In a malformed one, any part may be a piece of the password."""
    if scheme := _SCHEME.match(url):
        with suppress(psycopg.Error, UnicodeError):
            parts = conninfo_to_dict(f"postgresql://{url[scheme.end() :]}")
            named = "".join(str(parts.get(part, "")) for part in ("host", "dbname"))
            if "@" not in named and re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):
                return parts
    raise InvalidInput(
        "FEWLABEL_DATABASE_URL is not a PostgreSQL URL. Write it as "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @, / or % in the password as "
        "%40, %2F or %25. For the embedded store, unset it."
    )
