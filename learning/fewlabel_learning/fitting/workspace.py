"""One encoder's view of a project: its vectors, search index and working set."""

from functools import lru_cache

from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_learning.embedding.engines import LOCAL, Engine
from fewlabel_learning.fitting.working_set import WorkingSets
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import arrivals, catalog
from fewlabel_store.project import Project
from fewlabel_store.vectors.index import VectorIndex

_EMBEDDED_FOR_A_FIT = 2000


class Workspace:
    """What is worth keeping between fits for as long as the encoder stays the same."""

    def __init__(self, project: Project, encoder: Encoder) -> None:
        self.project = project
        self.encoder = encoder
        self.embedded = EmbeddedItems(project, encoder)
        self.index = VectorIndex(self.embedded.file)
        self.working_sets = WorkingSets(self.embedded)
        self.phrase_vector = lru_cache(maxsize=20_000)(lambda phrase: encoder.embed([phrase])[0])

    def embed_all(self, progress: Progress = SILENT, engine: Engine = LOCAL) -> None:
        """Make every item searchable."""
        arrived = arrivals.waiting(self.project)
        self.embedded.fill(catalog.rows_in(self.project, SEARCHABLE), progress, engine=engine)
        arrivals.admit(self.project, arrived)
        self.update_index(progress)

    def admit_arrivals(self) -> None:
        """Let the next fit see the new items, unless embedding them would keep it waiting long."""
        if arrived := arrivals.waiting(self.project):
            rows = catalog.rows_in(self.project, SEARCHABLE, start=arrived.start)
            if (~self.embedded.file.has(rows)).sum() <= _EMBEDDED_FOR_A_FIT:
                self.embedded.fill(rows)
                arrivals.admit(self.project, arrived)

    def update_index(self, progress: Progress = SILENT, *, wait: bool = True) -> None:
        if self.index.is_due():
            with self.project.lock("index", wait=wait), progress.stage("Indexing for search"):
                if self.index.is_due():
                    self.index.update()
