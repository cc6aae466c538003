"""The embedded store: one file, and nothing to start."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import psutil
import sqlalchemy as sa

from fewlabel_models.errors import Conflict, Unavailable
from fewlabel_store.database.connections import WAIT_SECONDS, Database, is_current, upgrade

# Network folders, and the ways in which a virtual machine such as Docker Desktop's sees its host.
_SHARED = re.compile(
    r"nfs|cifs|smb|afp|webdav|ceph|lustre|9p|virtiofs|fakeowner|drvfs|vboxsf|prl_fs"
    r"|fuse\.(grpcfuse|osxfs|sshfs|glusterfs|gcsfuse|s3fs|rclone|vmhgfs)"
)


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": WAIT_SECONDS},
            max_overflow=-1,
            json_serializer=partial(json.dumps, ensure_ascii=False),  # SQLite matches raw keys.
            hide_parameters=True,  # Errors reach logs, which hold no user content.
        )
        sa.event.listen(self.engine, "connect", partial(_configure, journal_for(path)))
        with self.read() as connection:
            current = is_current(connection)
        if not current:
            with self.write() as connection:
                upgrade(connection)

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN IMMEDIATE")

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

    @contextmanager
    def alone(self) -> Iterator[sa.Connection]:
        """The whole store in its one file, with no other connection. Closes the database."""
        try:
            with self.engine.connect() as connection:
                try:
                    for pragma in (
                        "busy_timeout=1000",
                        "locking_mode=EXCLUSIVE",
                        "journal_mode=DELETE",
                    ):
                        connection.exec_driver_sql(f"PRAGMA {pragma}").close()
                    connection.exec_driver_sql("BEGIN EXCLUSIVE")
                except sa.exc.OperationalError as error:
                    raise Conflict(
                        f"The project's store cannot be had alone: {error.orig}. "
                        "Stop `fewlabel serve` and any other command on it, then retry."
                    ) from error
                yield connection
        finally:
            self.engine.dispose()

    def prepare_for_import(self, items: int) -> None:
        """New keys fall all over the indexes. Cache them, and copy each changed page less often."""
        logged_pages = min(max(1000, items // 10), 100_000)
        with self.engine.connect() as connection:
            for pragma in (
                "cache_size=-262144",
                "journal_size_limit=-1",
                f"wal_autocheckpoint={logged_pages}",
            ):
                connection.exec_driver_sql(f"PRAGMA {pragma}").close()

    def forget_deleted(self) -> bool:
        """Drop the write-ahead log, which still holds the old pages of deleted rows.

        Returns False if a long read is using it. Waiting for that would stall every writer.
        """
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout=200")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")

    def copy_to(self, path: Path) -> None:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))


def journal_for(path: Path) -> str:
    """A write-ahead log needs memory that every user of the file shares, which mounts break."""
    mounts = [e for e in psutil.disk_partitions(all=True) if path.is_relative_to(e.mountpoint)]
    innermost = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    remote = innermost and (
        _SHARED.match(innermost.fstype) or "remote" in innermost.opts.split(",")
    )
    return "DELETE" if remote or path.drive.startswith("\\\\") else "WAL"


def _configure(journal: str, connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `_transaction` says BEGIN itself.
    for pragma in (
        f"journal_mode={journal}",
        "synchronous=FULL",
        "secure_delete=ON",
        "cache_size=-65536",
        "journal_size_limit=67108864",
    ):
        connection.execute(f"PRAGMA {pragma}")
