"""Copying images into a project: on disk before any row refers to them, at no cost to writers."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from fewlabel_models.atomic import PARTIAL, flush, remove, staged
from fewlabel_store.database.connections import Busy, where_in
from fewlabel_store.database.schema import items
from fewlabel_store.project import Project

_LOCK = "image-drafts"
_FOLDER = f"{PARTIAL}images"
_FEW = 8


@contextmanager
def drafted(project: Project, images: Mapping[str, bytes]) -> Iterator[Callable[[set[str]], None]]:
    """Write `images`, by hash, aside. Yields a function that moves the chosen ones into place."""
    folder = project.folder / _FOLDER

    def keep(hashes: set[str]) -> None:
        moved = set()
        for digest in hashes:
            target = project.image_file(digest)
            if digest in new:
                target.parent.mkdir(parents=True, exist_ok=True)
                (folder / digest).replace(target)
                moved |= {target.parent, project.images, project.folder}
            else:
                with staged(target) as draft:
                    draft.write_bytes(images[digest])
        for parent in moved:
            flush(parent)

    new: set[str] = set()
    if len(images) <= _FEW:  # Such as a request's, which must not wait for an import's flush.
        yield keep
        return
    with project.database.read() as connection:
        stored = where_in(connection, sa.select(items.c.hash), items.c.hash, images)
    new = images.keys() - {each.hash for each in stored}
    with project.lock(_LOCK):
        try:
            folder.mkdir(exist_ok=True)
            for digest in new:
                (folder / digest).write_bytes(images[digest])
                if len(new) <= 50:
                    flush(folder / digest)
            if len(new) > 50:  # Then one flush of everything beats one for each file.
                os.sync()
            yield keep
        finally:
            remove(folder)


def remove_abandoned(project: Project) -> None:
    """What a killed import left may show an item that has since been deleted."""
    with suppress(Busy), project.lock(_LOCK, wait=False):
        remove(project.folder / _FOLDER)
