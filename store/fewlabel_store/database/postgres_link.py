"""Connections to PostgreSQL that give up within seconds on a server that has gone silent."""

import re
import threading
import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.abc import PQGen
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


class Link:
    """One server. While it hangs, one caller at a time waits to find out; the rest fail at once."""

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | _parsed(url) | {"client_encoding": "utf8"}
        given = self._parameters.get
        place = ":".join(str(given(part)) for part in ("host", "port") if given(part))
        self.name = f"{place}/{given('dbname', '')}"
        self._hung_at: float | None = None
        self._trial = threading.Lock()

    def connect(self, **options: Any) -> psycopg.Connection:
        if self._hung_at is None:
            return self._connect(options)
        if time.monotonic() - self._hung_at < _REST_SECONDS or not self._trial.acquire(False):
            raise ConnectionTimeout("it does not answer")
        try:
            return self._connect(options)
        finally:
            self._trial.release()

    def hangs(self) -> bool:
        with suppress(psycopg.Error):  # A refusal is an answer too.
            self.connect().close()
        return self._hung_at is not None

    def _connect(self, options: dict[str, Any]) -> psycopg.Connection:
        hung_at = None
        try:
            connection = _Watched.connect(**options | self._parameters, prepare_threshold=None)
        except ConnectionTimeout:
            hung_at = time.monotonic()
            raise
        finally:
            self._hung_at = hung_at
        connection.link = self
        return connection


class _Watched(psycopg.Connection):
    """TCP notices a dead network, but not a frozen server or a proxy with nothing behind it."""

    link: Link

    def wait(self, gen: PQGen[Any], *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._impatient(gen), *arguments, **options)
        except TimeoutError:
            self.close()
            raise psycopg.OperationalError("it stopped answering") from None

    def _impatient(self, exchange: PQGen[Any]) -> PQGen[Any]:
        """Outside a transaction come only pings and BEGIN, which a live server answers at once.

        Inside one, a statement may take long, provided that the server still greets newcomers.
        """
        quick = self.pgconn.transaction_status == TransactionStatus.IDLE
        heard = asked = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                moment = time.monotonic()
                if ready:
                    heard = asked = moment
                elif moment - asked > _PATIENCE_SECONDS:
                    if quick or moment - heard > _LONGEST_STATEMENT_SECONDS or self.link.hangs():
                        raise TimeoutError
                    asked = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value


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
