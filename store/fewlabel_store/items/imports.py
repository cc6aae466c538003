"""The record of each `add`, by which one can be taken back whole."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from fewlabel_models.errors import Conflict, NotFound
from fewlabel_models.replies import Import
from fewlabel_store.database.connections import facts, set_facts
from fewlabel_store.database.schema import imports, items, labels, machine_labels, tasks
from fewlabel_store.items.erasure import delete_chosen
from fewlabel_store.labels import opinions
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.tasks import Task, ask_for_refit
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Importing:
    """With `replace`, its labels take the place of imported ones, and its metadata is stored."""

    id: int
    first_row: int
    replace: bool = False


def begin(project: Project, name: str, roles: dict[str, str | None], replace: bool) -> Importing:
    with project.database.write() as connection:
        first_row = facts(connection).next_row
        new = {"name": name, "columns": list(roles.items()), "first_row": first_row}
        insert = sa.insert(imports).values(**new, created_at=time.time()).returning(imports.c.id)
        return Importing(connection.execute(insert).scalar_one(), first_row, replace)


def listing(project: Project) -> list[Import]:
    """Those of which something is left, oldest first."""
    standing = opinions.IN_FORCE.subquery()
    with project.database.read() as connection:
        added, said, guessed = (
            dict(connection.execute(sa.select(column, sa.func.count()).group_by(column)).all())
            for column in (items.c.import_id, standing.c.import_id, machine_labels.c.import_id)
        )
        return [
            Import(
                id=each.id,
                name=each.name,
                created_at=datetime.fromtimestamp(each.created_at, UTC).isoformat("T", "seconds"),
                items=added.get(each.id, 0),
                labels=said.get(each.id, 0) + guessed.get(each.id, 0),
            )
            for each in connection.execute(sa.select(imports).order_by(imports.c.id))
            if each.id in added | said | guessed
        ]


def take_back(project: Project, import_id: int, *, force: bool = False) -> Import:
    """Erase the items that it added, undo its labels, and drop the classes that only it used."""
    found = next((each for each in listing(project) if each.id == import_id), None)
    if found is None:
        raise NotFound(f"There is no import {import_id}. See `fewlabel imports list`.")

    def undone(connection: sa.Connection) -> Iterable[int]:
        rows = sa.select(items.c.row).filter_by(import_id=import_id)
        later = opinions.IN_FORCE.where(labels.c.item_row.in_(rows), labels.c.action != "skip")
        later = later.where(labels.c.import_id.is_distinct_from(import_id))
        if not force and (count := len(connection.execute(later).all())):
            raise Conflict(
                f"{count} labels were given to its items since, and would be erased with them. "
                "To take it back all the same, force it."
            )
        for task_id in connection.scalars(sa.select(tasks.c.id)).all():
            _undo_labels(ClassList(connection, Task(project, task_id)), import_id)
        connection.execute(sa.delete(machine_labels).filter_by(import_id=import_id))
        connection.execute(sa.delete(imports).filter_by(id=import_id))
        ask_for_refit(connection)
        others = sa.exists().where(items.c.import_id.is_distinct_from(import_id))
        if not connection.scalar(sa.select(others)) and not project.encoders.exists():
            set_facts(connection, kind=None, vector_width=None, vector_columns=None)
        return connection.scalars(rows).all()

    delete_chosen(project, undone)
    return found


def _undo_labels(known: ClassList, import_id: int) -> None:
    connection, task = known.connection, known.task
    given = connection.execute(opinions.in_force(task).where(labels.c.import_id == import_id)).all()
    opinions.revert(known, given)
    guessed = sa.select(machine_labels.c.classes).filter_by(task_id=task.id)
    left = opinions.in_force(task).with_only_columns(labels.c.classes).union(guessed)
    used = {each for ids in connection.scalars(left) for each in known.current(ids or ())}
    for class_id in {each for event in given for each in known.current(event.classes)} - used:
        if not known.live[class_id].declared:
            known.delete(class_id)
