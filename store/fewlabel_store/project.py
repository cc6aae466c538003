"""One folder that holds a project's store, images, vectors and model versions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from fewlabel_models.errors import Conflict, NotFound
from fewlabel_models.inputs import Kind
from fewlabel_store.database import Database, facts

STORE_FILE = "fewlabel.db"
PRETRAINING_FILE = "pretraining.json"  # In an encoder's folder. Its sample views show items.


class Project:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder.resolve()
        if create:
            self.folder.mkdir(parents=True, exist_ok=True)
        elif not (self.folder / STORE_FILE).is_file():
            raise NotFound(
                f"There is no project in {folder}. Create one with `fewlabel add PATH`, "
                "or name another with --project."
            )
        self.images = self.folder / "images"
        self.encoders = self.folder / "encoders"
        self.vectors = self.folder / "vectors"
        self.versions = self.folder / "versions"
        self.reports = self.folder / "reports"
        self.checkpoints = self.folder / "checkpoints"
        self.database = Database(self.folder / STORE_FILE)
        self.database.migrate()

    def facts(self) -> sa.Row:
        with self.database.read() as connection:
            return facts(connection)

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
        """Do `job` alone, across threads and processes. A dead holder's lock frees itself."""
        lock = FileLock(self.folder / "locks" / f"{job}.lock", blocking=wait)
        try:
            lock.acquire()
        except Timeout:
            raise Busy(f"Another `{job}` is running in this project. Wait for it to end.") from None
        try:
            yield
        finally:
            lock.release()

    def close(self) -> None:
        self.database.engine.dispose()


class Busy(Conflict):
    code = "busy"
