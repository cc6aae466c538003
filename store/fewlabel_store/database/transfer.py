"""Carrying a whole store from one database to another: to PostgreSQL, and back in a backup."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.database import schema
from fewlabel_store.database.connections import Database, set_facts
from fewlabel_store.database.pairing import pair, pairing_of
from fewlabel_store.database.sqlite import Sqlite
from fewlabel_store.project import CREATION, STORE_FILE, file_lock, require_project

_PAGE_ROWS = 2000


@dataclass(frozen=True)
class Moved:
    database: str
    rows: dict[str, int]  # By table.


def move_to_postgres(folder: Path, url: str, progress: Progress = SILENT) -> Moved:
    """The project stays on SQLite until a verified copy is committed. Rerun it if interrupted."""
    require_project(folder)
    file, rows = folder / STORE_FILE, {}
    with file_lock(folder, CREATION, wait=False):
        if pairing_of(file):
            raise Conflict(
                f"The project in {folder} is in PostgreSQL already. To change databases, run "
                "`fewlabel backup DIR` and move that copy."
            )
        with Sqlite(file).alone() as source:
            name = pair(file, url, lambda target: rows.update(_copy(source, target, progress)))
    return Moved(name, rows)


def copy_to_sqlite(database: Database, file: Path) -> None:
    """The store as it is at one moment."""
    if isinstance(database, Sqlite):
        return database.copy_to(file)
    copy = Sqlite(file)
    try:
        with database.read() as source, copy.write() as target:
            _copy(source, target, SILENT)
            set_facts(target, pairing=None)
    finally:
        copy.engine.dispose()


def _copy(source: sa.Connection, target: sa.Connection, progress: Progress) -> dict[str, int]:
    """Replace every table's rows, then read them back and compare."""
    counts = {}
    for name, table in schema.metadata.tables.items():
        counts[name] = source.scalars(sa.select(sa.func.count()).select_from(table)).one()
    with progress.stage("Copying and verifying", 2 * sum(counts.values())) as advance:
        for name, table in schema.metadata.tables.items():
            target.execute(sa.delete(table))
            difference = 0
            for page in _pages(source, table):
                target.execute(sa.insert(table), [row._asdict() for row in page])
                difference += _checksum(page)
                advance(len(page))
            for page in _pages(target, table):
                difference -= _checksum(page)
                advance(len(page))
            if difference:
                raise FewlabelError(
                    f"The copy of the table `{name}` differs from the original, so it was "
                    "discarded. The project is as it was. Check the database's server."
                )
    return counts


def _pages(connection: sa.Connection, table: sa.Table) -> Iterator[Sequence[sa.Row]]:
    with connection.execute(sa.select(table).execution_options(yield_per=_PAGE_ROWS)) as result:
        yield from result.partitions()


def _checksum(rows: Sequence[sa.Row]) -> int:
    """A sum, since the two databases need not return rows in one order."""
    digests = (hashlib.blake2b(repr(tuple(row)).encode(), digest_size=16) for row in rows)
    return sum(int.from_bytes(each.digest()) for each in digests)
