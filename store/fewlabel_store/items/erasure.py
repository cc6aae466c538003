"""Erasing items: content, metadata, label history and vectors.

The rows go in one transaction, which first leaves a note of them in the project's folder. Their
files go next, by that note, so whoever finds it can finish after a kill. The note then loses
its suffix, and stays until the database's log is cleared.
"""

import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from fewlabel_models.atomic import remove, write_text
from fewlabel_models.chunks import batches
from fewlabel_store.database.connections import MAX_PARAMETERS, Busy, where_in
from fewlabel_store.database.schema import (
    answers,
    audits,
    items,
    labels,
    leases,
    machine_labels,
    repeats,
    tasks,
)
from fewlabel_store.items import image_drafts
from fewlabel_store.items.catalog import deleted_among, rows_by_id
from fewlabel_store.items.quotations import remove_quotations
from fewlabel_store.labels import audit
from fewlabel_store.labels.review_counts import keep_counts
from fewlabel_store.labels.tasks import ask_for_refit
from fewlabel_store.project import Project
from fewlabel_store.vectors.index import VectorIndex
from fewlabel_store.vectors.vector_file import VectorFile

LOCK = "erase"
"""While it is held, every note stays, and so do the files of its items."""

_AFTER_TRAINING = ".train"


def delete_items(project: Project, ids: Sequence[str]) -> int:
    return delete_chosen(project, lambda connection: rows_by_id(connection, ids, pretrain_too=True))


def delete_chosen(project: Project, choose: Callable[[sa.Connection], Iterable[int]]) -> int:
    """`choose` names the rows inside the transaction, so that nothing changes in between."""
    finish_erasing(project)
    with project.database.write() as connection:
        if not (rows := sorted(set(choose(connection)))):
            return 0
        doomed = where_in(connection, sa.select(*items.c["row", "hash"]), items.c.row, rows)
        note = project.folder / f"erasing-{uuid.uuid4().hex}.json"
        write_text(note, json.dumps(list(map(tuple, doomed))))
        _delete(connection, items.c.row, rows)
        _delete(connection, repeats.c.item_row, rows)
        for task_id in connection.scalars(sa.select(tasks.c.id)).all():
            keep_counts(connection, task_id, rows)
            for table in (labels, answers, machine_labels, audits, leases):
                _delete(connection, table.c.item_row, rows, task_id=task_id)
            audit.advance(connection, task_id)  # It may have been waiting for one of them.
        ask_for_refit(connection)
    finish_erasing(project)
    return len(rows)


def _delete(connection: sa.Connection, column: sa.Column, rows: list[int], **only: int) -> None:
    for batch in batches(rows, MAX_PARAMETERS):
        connection.execute(sa.delete(column.table).filter_by(**only).where(column.in_(batch)))


def notes(project: Project) -> list[Path]:
    return list(project.folder.glob("erasing-*.json"))


def finish_erasing(project: Project) -> None:
    """Remove deleted items from the files, from `train`'s and from the database's log.

    The last two may have to wait for a later call.
    """
    if notes(project):
        with project.lock(LOCK):
            for note in notes(project):
                _erase_files(project, note)
                note.rename(note.with_suffix(""))
    for marker in project.folder.glob(f"erasing*{_AFTER_TRAINING}"):
        with suppress(Busy, FileNotFoundError), project.lock("train", wait=False):
            remove_quotations(project, set(map(int, marker.read_text().split())))
            remove(project.checkpoints)
            marker.unlink()
    in_the_log = [path for path in project.folder.glob("erasing*") if not path.suffix]
    if in_the_log and project.database.forget_deleted():
        for path in in_the_log:
            path.unlink(missing_ok=True)


def _erase_files(project: Project, note: Path) -> None:
    hashes = dict(json.loads(note.read_bytes()))
    # As a writer: the deletion has by now committed or failed, and no copy can be added meanwhile.
    with project.database.write() as connection:
        if not len(rows := deleted_among(connection, list(hashes))):
            return
        shared = where_in(connection, sa.select(items.c.hash), items.c.hash, hashes.values())
        for orphan in set(hashes.values()) - {each.hash for each in shared}:
            project.image_file(orphan).unlink(missing_ok=True)
    for vectors in VectorFile.all_in(project):
        vectors.erase(rows)
        VectorIndex(vectors).erase_absent()
    image_drafts.remove_abandoned(project)
    remove_quotations(project, set(rows.tolist()))
    if project.checkpoints.exists():  # They hold the decoded pool, of a live run or a killed one.
        write_text(note.with_suffix(_AFTER_TRAINING), " ".join(map(str, rows)))
