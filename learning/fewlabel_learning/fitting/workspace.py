"""One encoder's view of a project: its vectors, search index and working set."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_learning.fitting.settings import NO_BACKBONE
from fewlabel_learning.fitting.working_set import WorkingSets
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.project import Project
from fewlabel_store.vectors.index import VectorIndex


class Workspace:
    """What is worth keeping between fits for as long as the encoder stays the same.

    `words` is the folder of the text side that an image encoder may have.
    """

    def __init__(self, project: Project, encoder: Encoder, words: Path | None = None) -> None:
        self.project = project
        self.encoder = encoder
        self.embedded = EmbeddedItems(project, encoder)
        self.index = VectorIndex(self.embedded.file)
        self.working_sets = WorkingSets(self.embedded)
        self._words = words if words and words.is_dir() else None
        self.name_vector = lru_cache(maxsize=20_000)(self._name_vector)

    @property
    def understands_words(self) -> bool:
        pretrained = self.encoder.spec.backbone != NO_BACKBONE
        return bool(self._words) or (self.encoder.modality.reads_words and pretrained)

    @cached_property
    def reader(self) -> Encoder:
        """The encoder for texts. `among_items` takes its vectors."""
        return Encoder.load(self._words) if self._words else self.encoder

    def among_items(self, read: np.ndarray) -> np.ndarray:
        """A text side knows nothing of the adapter, so its dimensions are left at zero."""
        return np.pad(read, ((0, 0), (0, self.encoder.spec.dimensions - read.shape[1])))

    def update_index(self, progress: Progress = SILENT, *, wait: bool = True) -> None:
        if self.index.is_due():
            with self.project.lock("index", wait=wait), progress.stage("Indexing for search"):
                if self.index.is_due():
                    self.index.update()

    def _name_vector(self, phrase: str, templates: Sequence[str] = ("{}",)) -> np.ndarray:
        read = self.reader.embed([each.format(phrase) for each in templates])
        return self.among_items(unit(read.mean(axis=0, keepdims=True)))[0]
