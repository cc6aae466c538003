"""Which of a project's encoders its versions may read, and removing the others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from fewlabel_models.atomic import remove
from fewlabel_models.errors import FewlabelError
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_store.database.connections import Busy
from fewlabel_store.labels.tasks import with_folders
from fewlabel_store.project import Project

if TYPE_CHECKING:
    from fewlabel_models.runtime.encoder import Encoder


def forget_unused(project: Project, keep: Sequence["Encoder"]) -> None:
    """Remove the encoders and vectors that are in no version and not in `keep`.

    The caller sees to it that no version is being made.
    """
    used = _in_use(project) | {
        name for each in keep for name in (each.spec.version, each.folder.name)
    }
    for path in [*project.vectors.glob("[!.]*"), *project.encoders.iterdir()]:
        if path.name.partition(".")[0].removesuffix("-glance") not in used:
            remove(path)


@contextmanager
def releasing_encoders(project: Project) -> Iterator[None]:
    """Remove the encoders that only the versions removed meanwhile had, or leave it to `train`."""
    before = _in_use(project)
    yield
    with suppress(Busy), project.lock("train", wait=False):
        for name in before - _in_use(project):
            remove(project.encoders / name)


def _in_use(project: Project) -> set[str]:
    """Encoders' versions, and the names of their folders."""
    used: set[str] = set()
    for task in with_folders(project, project.versions):
        for folder in task.folder(project.versions).glob("v*"):
            with suppress(FewlabelError):
                manifest = read_manifest(folder)
                used.update(manifest.encoder_places)
                for each in manifest.provenance["origin"].get("lineup", []):
                    used.update(filter(None, (each["version"], each["folder"], each["words"])))
    return used
