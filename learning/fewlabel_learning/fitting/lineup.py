"""The encoders that one `train` prepared, among which each fit chooses."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from fewlabel_learning.embedding.engines import LOCAL, Engine
from fewlabel_learning.fitting.provenance import EncoderOrigin, Provenance
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.errors import FewlabelError
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import arrivals, catalog
from fewlabel_store.project import Project

_EMBEDDED_FOR_A_FIT = 2000


class Shelf:
    """The workspaces in use in this process, by encoder version. Tasks and versions share them."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.workspaces: WeakValueDictionary[str, Workspace] = WeakValueDictionary()

    @property
    def encoders(self) -> list[Encoder]:
        held = (reference() for reference in self.workspaces.valuerefs())  # A copy: threads add.
        return [each.encoder for each in held if each]


class Lineup:
    """`first` answers `/embed` and `/search`. An encoder that is not `loaded` is when needed."""

    def __init__(
        self,
        shelf: Shelf,
        origin: EncoderOrigin,
        loaded: Iterable[Encoder],
        stored: Bundle | None = None,
    ) -> None:
        """`loaded` starts with the first. `stored` is a version that holds copies of some."""
        self.project, self.origin, self.shelf = shelf.project, origin, shelf
        self._entrants = {each.version: each for each in origin.lineup}
        self._folders = {
            each.version: self.project.encoders / each.folder for each in origin.lineup
        }
        if stored:
            places = stored.manifest.encoder_places
            self._folders |= {version: stored.folder / place for version, place in places.items()}
        self._held: dict[str, Workspace] = {}
        self.first, *_ = map(self.workspace, loaded)
        for encoder in shelf.encoders:
            if encoder.spec.version in self._entrants:
                self.workspace(encoder)

    def workspace(self, encoder: Encoder) -> Workspace:
        if (version := encoder.spec.version) not in self._held:
            entrant = self._entrants.get(version)
            words = self.project.encoders / entrant.words if entrant and entrant.words else None
            self._held[version] = self.shelf.workspaces.get(version) or Workspace(
                self.project, encoder, words
            )
            self.shelf.workspaces[version] = self._held[version]
        return self._held[version]

    @cached_property
    def all(self) -> list[Workspace]:
        """Cheapest first. One whose files are lost is left out, so that refits go on."""
        for version in self._entrants.keys() - self._held.keys():
            with suppress(FewlabelError):
                self.workspace(Encoder.load(self._folders[version]).prefer_gpu())
        return [self._held[each] for each in self._entrants if each in self._held] or [self.first]

    @property
    def searches_words(self) -> bool:
        return self.first.encoder.modality.reads_words or any(e.words for e in self.origin.lineup)

    def for_words(self) -> Workspace | None:
        """Where a search by words looks."""
        if self.first.encoder.modality.reads_words:
            return self.first
        return next((each for each in self.all if each.understands_words), None)

    def files(self, workspace: Workspace) -> list[Path]:
        """Where its encoder is now. The version that it was loaded from may be gone."""
        folder = self._folders[workspace.encoder.spec.version]
        return [folder / path.name for path in workspace.encoder.files]

    def embed_all(self, progress: Progress = SILENT, engine: Engine = LOCAL) -> None:
        """Make every item searchable, and known to the next fit."""
        arrived, rows = arrivals.waiting(self.project), catalog.rows_in(self.project, SEARCHABLE)
        for each in self.all:
            each.embedded.fill(rows, progress, engine=engine)
        arrivals.admit(self.project, arrived)
        self.update_indexes(progress)

    def admit_arrivals(self) -> None:
        """Let the next fit see the new items, unless embedding them would keep it waiting long."""
        if arrived := arrivals.waiting(self.project):
            rows = catalog.rows_in(self.project, SEARCHABLE, start=arrived.start)
            if all(
                (~each.embedded.file.has(rows)).sum() <= _EMBEDDED_FOR_A_FIT for each in self.all
            ):
                for each in self.all:
                    each.embedded.fill(rows)
                arrivals.admit(self.project, arrived)

    def update_indexes(self, progress: Progress = SILENT, *, wait: bool = True) -> None:
        for each in {self.first, self.for_words() or self.first}:
            each.update_index(progress, wait=wait)


def lineup_of(stored: Bundle, shelf: Shelf) -> Lineup:
    origin = Provenance.of(stored.manifest).origin
    return Lineup(shelf, origin, [stored.embedder, stored.encoder], stored)
