"""Which database a project's folder goes with.

The store file is either the SQLite database or a short note that pairs the folder with one
PostgreSQL database. Swapping one for the other is atomic, so no stale store is ever left to open.
"""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from fewlabel_models.atomic import PARTIAL, flush, write_text
from fewlabel_models.errors import Conflict, Unavailable
from fewlabel_store.database.connections import Database
from fewlabel_store.database.sqlite import Sqlite

if TYPE_CHECKING:
    from fewlabel_store.database.postgres import Postgres

URL_VARIABLE = "FEWLABEL_DATABASE_URL"

_NOTE = f"This project's store is in PostgreSQL, at {URL_VARIABLE}. Keep this file.\npairing="
_SMALLEST_SQLITE_FILE = 512


def configured_url() -> str | None:
    return os.environ.get(URL_VARIABLE, "").strip() or None


def pairing_of(file: Path) -> str | None:
    """A SQLite file is told by its size: closing it here would drop this process's locks on it."""
    with suppress(FileNotFoundError):
        if 0 < file.stat().st_size < _SMALLEST_SQLITE_FILE:
            found = re.search(rb"^pairing=(\w+)", file.read_bytes(), re.MULTILINE)
            return found[1].decode() if found else None
    return None


def open_database(file: Path, url: str | None) -> Database:
    pairing = pairing_of(file)
    if url is None and pairing is None:
        return Sqlite(file)
    if url is None:
        raise Conflict(
            f"The project in {file.parent} keeps its store in PostgreSQL. "
            f"Set {URL_VARIABLE} to its database."
        )
    if pairing is None:
        raise Conflict(
            f"{URL_VARIABLE} is set, but the project in {file.parent} keeps its store in SQLite. "
            "Move it with `fewlabel move-to-postgres`, or unset the variable."
        )
    database = _postgres(url, pairing)
    # The served model needs no database, so an outage must not stop a worker from starting.
    with suppress(Unavailable), database.read():
        pass
    return database


def pair(file: Path, url: str, fill: Callable[[sa.Connection], object] | None = None) -> str:
    """Start a store in the empty database at `url`, make `file` its note, and return its name.

    The note is drafted first, so that a run that follows an interrupted one knows its own tables.
    """
    draft = file.with_name(f"{PARTIAL}pairing")
    pairing = pairing_of(draft) or secrets.token_hex(16)
    database = _postgres(url, pairing)
    write_text(draft, f"{_NOTE}{pairing}\n")
    try:
        with database.claim() as connection:
            if fill:
                fill(connection)
    finally:
        database.engine.dispose()
    draft.replace(file)
    flush(file.parent)
    return database.name


def _postgres(url: str, pairing: str) -> "Postgres":
    if find_spec("psycopg") is None:
        raise Conflict(
            f'{URL_VARIABLE} needs psycopg. In the fewlabel folder, run: pip install ".[postgres]"'
        )
    from fewlabel_store.database.postgres import Postgres

    return Postgres(url, pairing)
