"""A consistent copy of a project, taken while it is in use."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from fewlabel_learning.versions.registry import FITTING
from fewlabel_models.atomic import PARTIAL, require_free, staged
from fewlabel_models.errors import InvalidInput
from fewlabel_store.database.transfer import copy_to_sqlite
from fewlabel_store.items import erasure
from fewlabel_store.project import STORE_FILE, Project

_LEFT_OUT = shutil.ignore_patterns(
    f"{STORE_FILE}*", f"{PARTIAL}*", "locks", "checkpoints", "transfers"
)


def back_up(project: Project, target: Path) -> None:
    """The copy is a SQLite project: to restore, serve it, or move it to an empty database.

    Vectors are copied first, then the store, then images, so that every vector has its item and
    every item its image. An item without a vector gets one when the copy is served. A deletion
    made meanwhile removes its files afterwards, and the copy gets its note to do likewise. No
    version comes or goes meanwhile, so a rollback may go ahead.
    """
    require_free(target)
    if target.resolve().is_relative_to(project.folder):
        raise InvalidInput(f"{target} lies inside the project. Name a folder outside it.")
    linked: dict[int, Path] = {}

    def copy(source: Path, copied: Path) -> None:
        if source.is_dir():
            copied.mkdir()
            # Presence marks go first, so that no row is marked without its vector.
            names = sorted((path.name for path in source.iterdir()), key=lambda n: n[-4:] == ".f32")
            for name in (name for name in names if not _LEFT_OUT(source, [name])):
                copy(source / name, copied / name)
            return
        with suppress(FileNotFoundError):  # Deleted meanwhile.
            facts = source.stat()
            if facts.st_nlink > 1 and facts.st_ino in linked:
                with suppress(OSError):
                    return copied.hardlink_to(linked[facts.st_ino])
            shutil.copy2(source, copied)
            linked[facts.st_ino] = copied

    with (
        project.lock(FITTING),
        project.lock(erasure.LOCK),
        staged(target.resolve()) as draft,
    ):
        draft.mkdir()
        for path in project.folder.iterdir():
            if path != project.images and not _LEFT_OUT(project.folder, [path.name]):
                copy(path, draft / path.name)
        copy_to_sqlite(project.database, draft / STORE_FILE)
        for path in (project.images, *erasure.notes(project)):
            copy(path, draft / path.name)
        os.sync()  # One flush of everything beats one for each image.
        project.confirm_lock(FITTING)
