"""A model version joined to its project, and following the one that is served."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.versions import pointer
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_store.labels.classes import model_names
from fewlabel_store.project import Project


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

    @property
    def project(self) -> Project:
        return self.workspace.project

    def class_names(self) -> list[str]:
        """What the head's classes are called today, after any renames and merges."""
        return model_names(self.project, self.bundle.manifest)

    def pseudo_labels(self, rows: np.ndarray) -> dict[int, tuple[str, float]]:
        """Class and confidence of those of `rows` whose confidence reaches the threshold."""
        file = self.workspace.embedded.file
        rows = rows[file.has(rows)]
        if self.bundle.head is None or not len(rows):
            return {}
        names, found = self.class_names(), self.bundle.classify(file.read(rows))
        return {
            int(rows[at]): (names[found.top[at]], float(found.confidence[at]))
            for at in np.flatnonzero(found.accepted)
        }


class ServedModel:
    """Follows the project's served version, at the cost of one `stat` when nothing changed."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.loaded: Model | None = None
        self._pointer = pointer.pointer_file(project)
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
                    folder = pointer.folder(self.project)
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
