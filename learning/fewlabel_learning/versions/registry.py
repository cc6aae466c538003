"""The stored model versions, and the one owner of which is served.

Replacing one small file switches every worker. Two locks keep order: `FITTING` is held for as
long as versions are made or removed, and `_SWITCHING` only while that file changes.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fewlabel_learning.versions.encoder_use import releasing_encoders
from fewlabel_models.answers import FIRST_TASK
from fewlabel_models.atomic import PARTIAL, remove, write_text
from fewlabel_models.errors import Conflict, FewlabelError, InvalidInput, NotFound
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import EncoderChoice, Outcome, Shadow
from fewlabel_models.runtime.manifest import Manifest, read_manifest
from fewlabel_store.labels.classes import model_names
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import Project

if TYPE_CHECKING:  # `fewlabel status` uses this module, and has no need of onnxruntime.
    from fewlabel_models.runtime.bundle import Bundle

KEPT_REFITS = 10
FITTING = "refit"
_SWITCHING = "switch"


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str


@dataclass(frozen=True)
class Serving:
    """The served version, and the latest decision about a candidate."""

    history: list[str] = field(default_factory=list)  # Versions served, oldest first.
    held: bool = False  # A rollback is in force.
    revision: int = -1  # The task's revision at the latest decision.
    promoted: bool = False
    reason: str = ""
    names: list[str] | None = None  # What its classes are called now, for use without the store.
    task: str = FIRST_TASK  # The task's name, likewise.

    @property
    def current(self) -> str | None:
        return self.history[-1] if self.history else None

    @property
    def outcome(self) -> Outcome:
        version = self.require_current()
        return Outcome(model_version=version, promoted=self.promoted, reason=self.reason)

    def require_current(self) -> str:
        if self.current is None:
            raise Conflict("The project has no model yet. Run `fewlabel train` first.")
        return self.current


class Registry:
    """Of one task: the first, unless one is given."""

    def __init__(self, project: Project, task: Task | None = None) -> None:
        self.project, self.task = project, task or project.task()
        self._home = self.task.folder(project.versions)
        self._file = self._home / "serving.json"
        self._shadow = self._home / "shadow.json"

    def serving(self) -> Serving:
        try:
            return Serving(**json.loads(self._file.read_text()))
        except FileNotFoundError:
            return Serving()

    def choice(self) -> EncoderChoice | None:
        """Which encoder the served head reads, and why."""
        current = self.serving().current
        manifest = self._manifest(current) if current else None
        made = manifest.provenance.get("choice") if manifest else None
        return EncoderChoice(**made) if made else None

    def stamp(self) -> tuple[int, int] | None:
        """Changes whenever `serving` does, and costs one `stat`."""
        try:
            facts = self._file.stat()
        except OSError:
            return None
        return facts.st_ino, facts.st_mtime_ns

    def versions(self) -> list[str]:
        """Every stored version, oldest first."""
        found = (path.name for path in self._home.glob("v*") if path.name[1:].isdigit())
        return sorted(found, key=lambda name: int(name[1:]))

    def manifests(self) -> dict[str, Manifest]:
        """The readable ones, oldest first."""
        return {name: found for name in self.versions() if (found := self._manifest(name))}

    def folder(self, version: str | None = None) -> Path:
        """Where `version` is stored, or the served one."""
        version = version or self.serving().require_current()
        if version not in self.versions():
            raise NotFound(f"There is no model version {version!r}. See `fewlabel models list`.")
        return self._home / version

    def bundle(self, version: str | None = None) -> "Bundle":
        """`version`, or the served one, answering with today's classes."""
        from fewlabel_models.runtime.bundle import Bundle

        folder = self.folder(version)
        return Bundle.load(folder).renamed(model_names(self.task, read_manifest(folder)))

    def publish(
        self,
        write: Callable[[Path], None],
        verdict: Verdict,
        *,
        instead_of: str | None,
        revision: int | None,
    ) -> Serving:
        """Store a version, and serve it if `verdict` says so and `instead_of` is still served.

        The caller holds `FITTING`. `revision` is the store's that needs no refit afterwards.
        """
        name = f"v{int(['v0', *self.versions()][-1][1:]) + 1}"
        self.project.confirm_lock(FITTING)  # A fit is long enough to lose it.
        write(self._home / name)
        anyway = f"To serve it anyway: `fewlabel models promote {name}`."
        with self.project.lock(_SWITCHING):
            state = self.serving()
            if state.current != instead_of:
                reason = f"{state.current} was chosen while {name} was being fitted. {anyway}"
                return replace(state, promoted=False, reason=reason)
            if state.held:
                verdict = Verdict(False, _hold_reason(state.current))
            state = replace(
                state,
                history=[*state.history, name] if verdict.promote else state.history,
                revision=state.revision if revision is None else revision,
                promoted=verdict.promote,
                reason=verdict.reason if verdict.promote else f"{verdict.reason} {anyway}",
            )
            state = self._save(state)
            self._prune()
        return state

    def promote(self, version: str, progress: Progress = SILENT) -> Serving:
        """Serve `version` and lift any hold. The next new label refits on its encoder."""
        self._prepare(version, progress)
        with self.project.lock(_SWITCHING):
            earlier = [name for name in self.serving().history if name != version]
            reason = f"{self.folder(version).name} was promoted by hand."
            revision = self.task.revision
            if (shadow := self.shadow()) and shadow.version == version:
                remove(self._shadow)
            return self._save(Serving([*earlier, version], False, revision, True, reason))

    def roll_back(self, version: str | None = None, progress: Progress = SILENT) -> Serving:
        """Serve `version`, or the one served before the current, and hold it until `resume`."""
        if version is None:
            history = self.serving().history
            if len(history) < 2:
                raise Conflict("No earlier version has been served. See `fewlabel models list`.")
            version = history[-2]
        self._prepare(version, progress)
        with self.project.lock(_SWITCHING):
            state = self.serving()
            earlier = [*state.history, version]
            history = earlier[: earlier.index(self.folder(version).name) + 1]
            return self._save(Serving(history, True, state.revision, False, _hold_reason(version)))

    def resume(self) -> None:
        """Lift the hold, which makes a refit due."""
        with self.project.lock(_SWITCHING):
            self._save(replace(self.serving(), held=False, revision=-1))

    def shadow(self) -> Shadow | None:
        """None once that version is served, or gone."""
        with suppress(FileNotFoundError):
            found = Shadow.model_validate_json(self._shadow.read_bytes())
            if found.version in set(self.versions()) - {self.serving().current}:
                return found
        return None

    def set_shadow(self, version: str | None, share: float = 0.1) -> None:
        """Start counting afresh for `version`, or stop."""
        if not 0 < share <= 1:
            raise InvalidInput(f"The share is {share}. Give one above 0 and up to 1, such as 0.1.")
        with self.project.lock(_SWITCHING):
            if version is None:
                return remove(self._shadow)
            if self.folder(version) == self.folder():
                raise Conflict(f"{version} is being served. Name another version.")
            self.bundle(version).require_head()
            write_text(self._shadow, Shadow(version=version, share=share).model_dump_json())

    def count_shadow(self, version: str, compared: int, differed: int) -> None:
        with self.project.lock(_SWITCHING):
            if (old := self.shadow()) and old.version == version:
                new = {"compared": old.compared + compared, "differed": old.differed + differed}
                write_text(self._shadow, old.model_copy(update=new).model_dump_json())

    def record_names(self) -> None:
        """Of the task and its classes. Every change does this too."""
        with self.project.lock(_SWITCHING):
            if self.stamp():
                self._save(self.serving())

    def delete(self, versions: Sequence[str]) -> None:
        """Remove all of these versions, or none."""
        with self.project.lock(FITTING), self.project.lock(_SWITCHING):
            for name in versions:
                if self.folder(name) == self.folder():
                    raise Conflict(
                        f"{name} is being served. Train or promote another version first."
                    )
                if name == self.versions()[-1]:  # The next one would take its name.
                    raise Conflict(
                        f"{name} is the newest version. Delete it once there is a newer."
                    )
            with releasing_encoders(self.project):
                self._remove(set(versions))

    def rename_task(self, name: str) -> None:
        self.task.rename(name)
        self.record_names()

    def remove_task(self) -> None:
        """With its answers, versions and reports."""
        if self.task.is_first:
            raise Conflict(
                "The first task answers every request that names none, so it cannot be removed. "
                "Rename it, or leave it unused."
            )
        with self.project.lock(FITTING), self.project.lock(_SWITCHING):
            with releasing_encoders(self.project), suppress(FileNotFoundError):
                remove(self._home.rename(self._home.with_name(f"{PARTIAL}{self._home.name}")))
            self.task.erase()
            remove(self.task.folder(self.project.reports))

    def _manifest(self, version: str) -> Manifest | None:
        with suppress(FewlabelError):
            return read_manifest(self._home / version)
        return None

    def _prepare(self, version: str, progress: Progress) -> None:
        """Check the bundle and give every item a vector, so that search switches with the model."""
        from fewlabel_learning.fitting.lineup import Shelf, lineup_of

        lineup_of(self.bundle(version), Shelf(self.project)).embed_all(progress)

    def _prune(self) -> None:
        """Drop old refits. Versions made by `train`, and the last ones served, stay."""
        manifests = self.manifests()
        refits = [name for name, each in manifests.items() if each.provenance["trigger"] == "refit"]
        kept, shadow = set(self.serving().history[-KEPT_REFITS:]), self.shadow()
        self._remove(set(refits[:-KEPT_REFITS]) - kept - {shadow and shadow.version})

    def _remove(self, doomed: set[str]) -> None:
        state, folder = self.serving(), self._home
        if doomed.intersection(state.history):
            self._save(
                replace(state, history=[name for name in state.history if name not in doomed])
            )
        for name in doomed:
            (folder / name).rename(folder / f"{PARTIAL}{name}")
        for leftover in folder.glob(f"{PARTIAL}*"):
            remove(leftover)

    def _save(self, state: Serving) -> Serving:
        manifest = self._manifest(state.current) if state.current else None
        state = replace(
            state, names=model_names(self.task, manifest) if manifest else [], task=self.task.name
        )
        for lock in (FITTING, _SWITCHING):
            self.project.confirm_lock(lock)
        write_text(self._file, json.dumps(asdict(state), indent=2))
        return state


def _hold_reason(version: str | None) -> str:
    return f"A rollback holds {version}. Lift it with `fewlabel models resume`."
