"""Which model version is served. Replacing one small file switches every worker."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fewlabel_models.atomic import write_text
from fewlabel_models.errors import Conflict, NotFound
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Serving:
    """The served version, and the latest decision about a candidate. Change under `LOCK`."""

    history: list[str] = field(default_factory=list)  # Versions served, oldest first.
    held: bool = False  # A rollback is in force.
    revision: int = -1  # The store's revision at the latest decision.
    promoted: bool = False
    reason: str = ""

    @property
    def current(self) -> str | None:
        return self.history[-1] if self.history else None

    def require_current(self) -> str:
        if self.current is None:
            raise Conflict("The project has no model yet. Run `fewlabel train` first.")
        return self.current


LOCK = "refit"


def pointer_file(project: Project) -> Path:
    return project.versions / "serving.json"


def serving(project: Project) -> Serving:
    try:
        return Serving(**json.loads(pointer_file(project).read_text()))
    except FileNotFoundError:
        return Serving()


def save(project: Project, state: Serving) -> None:
    project.confirm_lock(LOCK)
    write_text(pointer_file(project), json.dumps(asdict(state), indent=2))


def names(project: Project) -> list[str]:
    """Every stored version, oldest first."""
    found = (path.name for path in project.versions.glob("v*") if path.name[1:].isdigit())
    return sorted(found, key=lambda name: int(name[1:]))


def next_name(project: Project) -> str:
    return f"v{int(['v0', *names(project)][-1][1:]) + 1}"


def folder(project: Project, version: str | None = None) -> Path:
    """The bundle of `version`, or of the served one."""
    version = version or serving(project).require_current()
    if version not in names(project):
        raise NotFound(f"There is no model version {version!r}. See `fewlabel models list`.")
    return project.versions / version


def hold_reason(version: str | None) -> str:
    return f"A rollback holds {version}. Lift it with `fewlabel models resume`."
