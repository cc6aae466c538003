"""A project joined to its models: the served bundle, and its encoder's view of the items."""

import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from fewlabel_models.bundle import Bundle
from fewlabel_models.encoder import Encoder
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store import items, versions
from fewlabel_store.index import VectorIndex
from fewlabel_store.project import Project
from fewlabel_store.schema import RESERVED
from fewlabel_training.embedding import EmbeddedItems
from fewlabel_training.engines import LOCAL, Engine
from fewlabel_training.provenance import Provenance
from fewlabel_training.working_set import WorkingSets

SEARCHABLE = ("pool", *RESERVED)


class Workspace:
    """What is worth keeping between fits for as long as the encoder stays the same."""

    def __init__(self, project: Project, encoder: Encoder) -> None:
        self.project = project
        self.encoder = encoder
        self.embedded = EmbeddedItems(project, encoder)
        self.index = VectorIndex(self.embedded.file)
        self.working_sets = WorkingSets(self.embedded)
        self.phrase_vector = lru_cache(maxsize=20_000)(self._embed_phrase)

    def embed_all(self, progress: Progress = SILENT, engine: Engine = LOCAL) -> None:
        """Make every item searchable."""
        self.embedded.fill(items.rows_in(self.project, SEARCHABLE), progress, engine=engine)
        self.update_index(progress)

    def update_index(self, progress: Progress = SILENT, *, wait: bool = True) -> None:
        if self.index.is_due():
            with self.project.lock("index", wait=wait), progress.stage("Indexing for search"):
                if self.index.is_due():
                    self.index.update()

    def _embed_phrase(self, phrase: str) -> np.ndarray:
        return self.encoder.embed([phrase])[0]


@dataclass(frozen=True)
class Model:
    """Head, encoder and vectors in one object, so that they can only switch together."""

    bundle: Bundle
    workspace: Workspace

    @classmethod
    def load(cls, project: Project, folder: Path, earlier: Workspace | None = None) -> "Model":
        bundle = Bundle.load(folder, reuse=earlier.encoder if earlier else None)
        if earlier is not None and bundle.encoder is earlier.encoder:
            return cls(bundle, earlier)
        return cls(bundle, Workspace(project, bundle.encoder))

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.bundle.manifest)


class ServedModel:
    """Follows the project's served version, at the cost of one `stat` when nothing changed."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.loaded: Model | None = None
        self._pointer = versions.pointer_file(project)
        self._seen: tuple[int, int] | None = None
        self._lock = threading.Lock()

    def current(self) -> Model:
        """Raises once if the served version cannot be loaded; `loaded` then stays as it was."""
        if self.loaded is not None and self._stamp() == self._seen:
            return self.loaded
        with self._lock:
            stamp = self._stamp()
            if self.loaded is None or stamp != self._seen:
                try:
                    folder = versions.folder(self.project)
                    if self.loaded is None or folder != self.loaded.bundle.folder:
                        earlier = self.loaded.workspace if self.loaded else None
                        self.loaded = Model.load(self.project, folder, earlier)
                finally:
                    self._seen = stamp
            return self.loaded

    def _stamp(self) -> tuple[int, int] | None:
        try:
            facts = self._pointer.stat()
        except OSError:
            return None
        return facts.st_ino, facts.st_mtime_ns
