"""Listing, promoting, rolling back, exporting and removing model versions."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fewlabel_models.atomic import PARTIAL, remove, require_free, staged
from fewlabel_models.bundle import Bundle
from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.manifest import Manifest, read_manifest
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store import versions
from fewlabel_store.database import Busy
from fewlabel_store.project import Project
from fewlabel_training.provenance import Provenance
from fewlabel_training.served import Model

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
    current, rows = versions.serving(project).current, []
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


def promote(project: Project, version: str, progress: Progress = SILENT) -> versions.Serving:
    """Serve `version` and lift any hold. The next new label refits on its encoder."""
    _prepare(project, version, progress)
    with project.lock(versions.LOCK):
        earlier = [name for name in versions.serving(project).history if name != version]
        reason = f"{versions.folder(project, version).name} was promoted by hand."
        state = versions.Serving([*earlier, version], False, project.facts().revision, True, reason)
        versions.save(project, state)
    return state


def rollback(
    project: Project, version: str | None = None, progress: Progress = SILENT
) -> versions.Serving:
    """Serve `version`, or the one served before the current, until the hold is lifted."""
    if version is None:
        history = versions.serving(project).history
        if len(history) < 2:
            raise Conflict("No earlier version has been served. See `fewlabel models list`.")
        version = history[-2]
    _prepare(project, version, progress)
    with project.lock(versions.LOCK):
        state = versions.serving(project)
        earlier = [*state.history, version]
        state = replace(
            state,
            history=earlier[: earlier.index(versions.folder(project, version).name) + 1],
            held=True,
            promoted=False,
            reason=versions.hold_reason(version),
        )
        versions.save(project, state)
    return state


def lift_hold(project: Project) -> None:
    with project.lock(versions.LOCK):
        versions.save(project, replace(versions.serving(project), held=False, revision=-1))


def export(project: Project, target: Path, version: str | None = None) -> Manifest:
    require_free(target)
    bundle = Bundle.load(versions.folder(project, version))
    with staged(target.resolve()) as draft:
        shutil.copytree(bundle.folder, draft)
    return bundle.manifest


def prune(project: Project) -> None:
    """Drop old refits. Versions made by `train`, and the last ones served, stay."""
    state, manifests = versions.serving(project), _manifests(project)
    refits = [name for name, each in manifests.items() if each.provenance["trigger"] == "refit"]
    _remove(project, set(refits[:-KEPT_REFITS]) - set(state.history[-KEPT_REFITS:]))


def delete(project: Project, names: Sequence[str]) -> None:
    """Remove all of these versions, or none."""
    with project.lock(versions.LOCK):
        for name in names:
            if versions.folder(project, name) == versions.folder(project):
                raise Conflict(f"{name} is being served. Train or promote another version first.")
            if name == versions.names(project)[-1]:  # The next one would take its name.
                raise Conflict(f"{name} is the newest version. Delete it once there is a newer.")
        _remove(project, set(names))


def _remove(project: Project, doomed: set[str]) -> None:
    state = versions.serving(project)
    if doomed.intersection(state.history):
        history = [name for name in state.history if name not in doomed]
        versions.save(project, replace(state, history=history))
    for name in doomed:
        (project.versions / name).rename(project.versions / f"{PARTIAL}{name}")
    for leftover in project.versions.glob(f"{PARTIAL}*"):
        remove(leftover)


def forget_unused_vectors(project: Project, keep: set[str]) -> None:
    """Remove the vectors of encoders that are in no version and not in `keep`."""
    with suppress(Busy), project.lock(versions.LOCK, wait=False):
        used = keep | {manifest.encoder_version for manifest in _manifests(project).values()}
        project.confirm_lock(versions.LOCK)
        for path in project.vectors.glob("[!.]*"):
            if path.name.partition(".")[0] not in used:
                remove(path)


def _prepare(project: Project, version: str, progress: Progress) -> None:
    """Check the bundle and give every item a vector, so that search switches with the model."""
    Model.load(project, versions.folder(project, version)).workspace.embed_all(progress)


def _manifests(project: Project) -> dict[str, Manifest]:
    """The readable ones, oldest first."""
    found = {}
    for name in versions.names(project):
        with suppress(FewlabelError):
            found[name] = read_manifest(project.versions / name)
    return found
