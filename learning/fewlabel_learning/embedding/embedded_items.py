"""Passing a project's items through an encoder, each once."""

from collections.abc import Iterator

import numpy as np

from fewlabel_learning.embedding.engines import LOCAL, Engine
from fewlabel_models.chunks import chunks_of
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from fewlabel_store.vectors.vector_file import VectorFile


class EmbeddedItems:
    """A project's items as one encoder sees them."""

    def __init__(self, project: Project, encoder: Encoder) -> None:
        self.project = project
        self.encoder = encoder
        self.file = VectorFile(project, encoder.spec.version, encoder.spec.dimensions)

    def fill(
        self,
        rows: np.ndarray,
        progress: Progress = SILENT,
        *,
        engine: Engine = LOCAL,
    ) -> np.ndarray:
        """Embed the rows that have no vector yet. Returns which of `rows` now have one."""
        missing = np.sort(rows[~self.file.has(rows)])
        if len(missing):
            with progress.stage("Embedding items", len(missing)) as advance:
                for (count, read), encoded in engine.encode(self.encoder, self._read(missing)):
                    self.keep(np.delete(read, list(encoded.refusals)), encoded.vectors)
                    for at, reason in encoded.refusals.items():
                        for item in catalog.describe(self.project.task(), [int(read[at])]).values():
                            progress.note(f"Item {item.id!r} is left out: {reason}")
                    advance(count)
        return self.file.has(rows)

    def keep(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        """Store vectors, but not those of items that were deleted while they were being made."""
        self.file.write(rows, vectors)
        with self.project.database.read() as connection:
            self.file.erase(catalog.deleted_among(connection, rows.tolist()))

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """The vectors of those of `rows` that can be embedded."""
        return self.file.read(rows[self.fill(rows)])

    def _read(self, rows: np.ndarray) -> Iterator[tuple[tuple[int, np.ndarray], list[Input]]]:
        """Chunks of inputs, tagged with how many rows were asked for and which still exist."""
        for asked in chunks_of(rows, self.encoder.modality.chunk):
            content = catalog.inputs(self.project, asked)
            read = sorted(content)
            yield (len(asked), np.array(read, np.int64)), [content[row] for row in read]
