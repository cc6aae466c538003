"""One folder that holds a project's store, images, vectors and model versions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from fewlabel_models.errors import Conflict, NotFound
from fewlabel_models.modalities.inputs import Kind
from fewlabel_store.database.connections import Busy, facts
from fewlabel_store.database.pairing import configured_url, open_database, pair
from fewlabel_store.labels import tasks
from fewlabel_store.labels.tasks import Task

STORE_FILE = "fewlabel.db"
PRETRAINING_FILE = "pretraining.json"  # In an encoder's folder. Its sample views show items.
CREATION = "move-to-postgres"  # The lock under which a folder is paired with a database.


class Project:
    """Its store is where FEWLABEL_DATABASE_URL says, unless it is `sqlite_only`, as a demo is."""

    def __init__(self, folder: Path, *, create: bool = False, sqlite_only: bool = False) -> None:
        self.folder = folder.resolve()
        url, store = None if sqlite_only else configured_url(), self.folder / STORE_FILE
        if create:
            self.folder.mkdir(parents=True, exist_ok=True)
        else:
            require_project(folder)
        if url and not store.exists():
            with file_lock(self.folder, CREATION):
                if not store.exists():
                    pair(store, url)
        self.images = self.folder / "images"
        self.encoders = self.folder / "encoders"
        self.vectors = self.folder / "vectors"
        self.versions = self.folder / "versions"
        self.reports = self.folder / "reports"
        self.checkpoints = self.folder / "checkpoints"
        self.transfers = self.folder / "transfers"  # The page's uploads and downloads.
        self.database = open_database(store, url)
        self._held = threading.local()

    def facts(self) -> sa.Row:
        with self.database.read() as connection:
            return facts(connection)

    def task(self, name: str | None = None) -> Task:
        """The first, unless one is named."""
        if name is None:
            return Task(self)
        if (found := tasks.find(self, name)) is None:
            raise tasks.no_such_task(name)
        return found

    @property
    def kind(self) -> Kind:
        kind: Kind | None = self.facts().kind
        if kind is None:
            raise Conflict("The project has no items yet. Add some with `fewlabel add PATH`.")
        return kind

    def image_file(self, content_hash: str) -> Path:
        return self.images / content_hash[:2] / content_hash

    @contextmanager
    def lock(self, job: str, *, wait: bool = True) -> Iterator[None]:
        """Do `job` alone, across threads, processes and replicas. A dead holder's lock is freed."""
        with self.database.lock(job, file_lock(self.folder, job, wait=wait), wait) as confirm:
            setattr(self._held, job, confirm)
            try:
                yield
            finally:
                delattr(self._held, job)

    def confirm_lock(self, job: str) -> None:
        """Raise if this thread took the lock and lost it since, as when PostgreSQL restarts."""
        if confirm := getattr(self._held, job, None):
            confirm()

    def close(self) -> None:
        self.database.engine.dispose()


def require_project(folder: Path) -> None:
    if not (folder / STORE_FILE).is_file():
        raise NotFound(
            f"There is no project in {folder}. Create one with `fewlabel add PATH`, "
            "or name another with --project."
        )


@contextmanager
def file_lock(folder: Path, job: str, *, wait: bool = True) -> Iterator[None]:
    lock = FileLock(folder / "locks" / f"{job}.lock", blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise Busy.with_job(job) from None
    try:
        yield
    finally:
        lock.release()
