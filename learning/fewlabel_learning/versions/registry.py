"""Listing, promoting, rolling back, exporting and removing model versions."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.versions import pointer
from fewlabel_learning.versions.served import Model
from fewlabel_models.atomic import PARTIAL, remove, require_free, staged
from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.manifest import Manifest, read_manifest
from fewlabel_store.database.connections import Busy
from fewlabel_store.project import Project

KEPT_REFITS = 10


@dataclass(frozen=True)
class Listed:
    version: str
    served: bool
    trigger: str
    created_at: str
    encoder_version: str
    classes: int
    training_labels: int
    validation_labels: int
    validation_accuracy: float | None


def listing(project: Project) -> list[Listed]:
    current, rows = pointer.serving(project).current, []
    for name, manifest in _manifests(project).items():
        provenance = Provenance.of(manifest)
        rows.append(
            Listed(
                name,
                name == current,
                provenance.trigger,
                manifest.created_at.isoformat(timespec="seconds"),
                manifest.encoder_version,
                len(manifest.classes),
                provenance.training_labels,
                provenance.validation_labels,
                provenance.validation_accuracy,
            )
        )
    return rows


def promote(project: Project, version: str, progress: Progress = SILENT) -> pointer.Serving:
    """Serve `version` and lift any hold. The next new label refits on its encoder."""
    _prepare(project, version, progress)
    with project.lock(pointer.LOCK):
        earlier = [name for name in pointer.serving(project).history if name != version]
        reason = f"{pointer.folder(project, version).name} was promoted by hand."
        state = pointer.Serving([*earlier, version], False, project.facts().revision, True, reason)
        pointer.save(project, state)
    return state


def rollback(
    project: Project, version: str | None = None, progress: Progress = SILENT
) -> pointer.Serving:
    """Serve `version`, or the one served before the current, until the hold is lifted."""
    if version is None:
        history = pointer.serving(project).history
        if len(history) < 2:
            raise Conflict("No earlier version has been served. See `fewlabel models list`.")
        version = history[-2]
    _prepare(project, version, progress)
    with project.lock(pointer.LOCK):
        state = pointer.serving(project)
        earlier = [*state.history, version]
        state = replace(
            state,
            history=earlier[: earlier.index(pointer.folder(project, version).name) + 1],
            held=True,
            promoted=False,
            reason=pointer.hold_reason(version),
        )
        pointer.save(project, state)
    return state


def lift_hold(project: Project) -> None:
    with project.lock(pointer.LOCK):
        pointer.save(project, replace(pointer.serving(project), held=False, revision=-1))


def export(project: Project, target: Path, version: str | None = None) -> Manifest:
    require_free(target)
    bundle = Bundle.load(pointer.folder(project, version))
    with staged(target.resolve()) as draft:
        shutil.copytree(bundle.folder, draft)
    return bundle.manifest


def prune(project: Project) -> None:
    """Drop old refits. Versions made by `train`, and the last ones served, stay."""
    state, manifests = pointer.serving(project), _manifests(project)
    refits = [name for name, each in manifests.items() if each.provenance["trigger"] == "refit"]
    _remove(project, set(refits[:-KEPT_REFITS]) - set(state.history[-KEPT_REFITS:]))


def delete(project: Project, names: Sequence[str]) -> None:
    """Remove all of these versions, or none."""
    with project.lock(pointer.LOCK):
        for name in names:
            if pointer.folder(project, name) == pointer.folder(project):
                raise Conflict(f"{name} is being served. Train or promote another version first.")
            if name == pointer.names(project)[-1]:  # The next one would take its name.
                raise Conflict(f"{name} is the newest version. Delete it once there is a newer.")
        _remove(project, set(names))


def _remove(project: Project, doomed: set[str]) -> None:
    state = pointer.serving(project)
    if doomed.intersection(state.history):
        history = [name for name in state.history if name not in doomed]
        pointer.save(project, replace(state, history=history))
    for name in doomed:
        (project.versions / name).rename(project.versions / f"{PARTIAL}{name}")
    for leftover in project.versions.glob(f"{PARTIAL}*"):
        remove(leftover)


def forget_unused_vectors(project: Project, keep: set[str]) -> None:
    """Remove the vectors of encoders that are in no version and not in `keep`."""
    with suppress(Busy), project.lock(pointer.LOCK, wait=False):
        used = keep | {manifest.encoder_version for manifest in _manifests(project).values()}
        project.confirm_lock(pointer.LOCK)
        for path in project.vectors.glob("[!.]*"):
            if path.name.partition(".")[0] not in used:
                remove(path)


def _prepare(project: Project, version: str, progress: Progress) -> None:
    """Check the bundle and give every item a vector, so that search switches with the model."""
    Model.load(project, pointer.folder(project, version)).workspace.embed_all(progress)


def _manifests(project: Project) -> dict[str, Manifest]:
    """The readable ones, oldest first."""
    found = {}
    for name in pointer.names(project):
        with suppress(FewlabelError):
            found[name] = read_manifest(project.versions / name)
    return found
