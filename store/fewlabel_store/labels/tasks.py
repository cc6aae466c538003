"""A task is one question about the items. Its classes, answers, audit and leases are its own."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from fewlabel_models.answers import TaskKind, task_key
from fewlabel_models.errors import Conflict, InvalidInput, NotFound, TooLarge
from fewlabel_models.modalities.inputs import checked_text
from fewlabel_models.replies import TaskSummary
from fewlabel_store.database.schema import (
    answers,
    audits,
    classes,
    labels,
    leases,
    machine_labels,
    review_counts,
    tasks,
)

if TYPE_CHECKING:
    from fewlabel_store.project import Project

FIRST_ID = 1
MAX_TASKS = 100
MAX_NAME_LENGTH = 100
_USUAL_TARGET = 0.95
_FOLDER = "task-"


class Task:
    """A handle, made without asking the database. What can change is read afresh each time."""

    def __init__(self, project: "Project", id: int = FIRST_ID) -> None:
        self.project, self.id = project, id

    @property
    def is_first(self) -> bool:
        """The first task answers whatever names none."""
        return self.id == FIRST_ID

    def folder(self, parent: Path) -> Path:
        """Its own place among the project's versions or reports."""
        return parent if self.is_first else parent / f"{_FOLDER}{self.id}"

    @property
    def name(self) -> str:
        return self._facts().name

    @property
    def kind(self) -> TaskKind:
        return self._facts().kind

    @property
    def revision(self) -> int:
        return self._facts().revision

    @property
    def latest_change(self) -> str:
        """Differs after any answer, skip or change of settings. The revision misses some."""
        with self.read() as connection:
            last = connection.scalar(sa.select(sa.func.max(labels.c.id)))
            return f"{self.facts(connection).revision}.{last}"

    @property
    def target_precision(self) -> float:
        return self._facts().target_precision

    def set_target_precision(self, target: float) -> None:
        if not 0.5 <= target < 1:
            raise InvalidInput(
                f"The target precision is {target}; it must be at least 0.5 and under 1. "
                "Give a share, such as 0.95."
            )
        changed = (tasks.c.id == self.id) & (tasks.c.target_precision != target)
        with self.write() as connection:
            if connection.execute(
                tasks.update().where(changed), {"target_precision": target}
            ).rowcount:
                ask_for_refit(connection, self.id)

    def set_kind(self, kind: TaskKind) -> None:
        """Only while it has no class and no answer."""
        with self.write() as connection:
            if (own := self.facts(connection)).kind == kind:
                return
            if not self.is_unused(connection):
                takes = "tags" if own.kind == "tags" else "one class for each item"
                raise Conflict(
                    f"The task {own.name!r} takes {takes}, and is in use. Name a new task instead."
                )
            connection.execute(tasks.update().filter_by(id=self.id), {"kind": kind})
            ask_for_refit(connection, self.id)

    def is_unused(self, connection: sa.Connection) -> bool:
        held = [sa.exists().where(each.c.task_id == self.id) for each in (answers, machine_labels)]
        held.append(sa.exists().where(classes.c.task_id == self.id, ~classes.c.deleted))
        return not any(connection.scalar(sa.select(each)) for each in held)

    def rename(self, name: str) -> None:
        with self.write() as connection:
            self.facts(connection)
            if _find(connection, name) not in (None, self.id):
                raise Conflict(f"A task named {name!r} exists. Choose another name.")
            connection.execute(tasks.update().filter_by(id=self.id), {"name": _tidy(name)})

    def erase(self) -> None:
        """With its classes and all its answers. Its versions are the caller's to remove."""
        with self.write() as connection:
            for table in (labels, answers, machine_labels, audits, leases, review_counts, classes):
                connection.execute(sa.delete(table).filter_by(task_id=self.id))
            connection.execute(sa.delete(tasks).filter_by(id=self.id))

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self.project.database.read()

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self.project.database.write()

    def facts(self, connection: sa.Connection) -> sa.Row:
        found = connection.execute(sa.select(tasks).filter_by(id=self.id)).first()
        if found is None:
            raise NotFound("The task has been removed. See `fewlabel tasks list`.")
        return found

    def _facts(self) -> sa.Row:
        with self.project.database.read() as connection:
            return self.facts(connection)


def find(project: "Project", name: str) -> Task | None:
    with project.database.read() as connection:
        return Task(project, found) if (found := _find(connection, name)) else None


def no_such_task(name: str) -> NotFound:
    return NotFound(f"There is no task named {name!r:.60}. See `fewlabel tasks list`.")


def add(project: "Project", name: str, kind: TaskKind) -> Task:
    """Adding it again changes nothing."""
    with project.database.write() as connection:
        if (found := _find(connection, name)) is None:
            if len(connection.execute(sa.select(tasks.c.id)).all()) >= MAX_TASKS:
                raise TooLarge(f"A project holds at most {MAX_TASKS} tasks. Remove one first.")
            new = {"name": _tidy(name), "kind": kind, "target_precision": _USUAL_TARGET}
            insert = sa.insert(tasks).values(**new, revision=0).returning(tasks.c.id)
            found = connection.execute(insert).scalar_one()
    task = Task(project, found)
    task.set_kind(kind)
    return task


def every(project: "Project") -> list[Task]:
    with project.database.read() as connection:
        ids = connection.scalars(sa.select(tasks.c.id).order_by(tasks.c.id))
        return [Task(project, each) for each in ids]


def with_folders(project: "Project", parent: Path) -> list[Task]:
    """The first, and the others that have a folder in `parent`. It needs no database."""
    ids = (path.name.removeprefix(_FOLDER) for path in parent.glob(f"{_FOLDER}*"))
    return [Task(project, each) for each in (FIRST_ID, *sorted(map(int, filter(str.isdigit, ids))))]


def _find(connection: sa.Connection, name: str) -> int | None:
    found = connection.execute(sa.select(*tasks.c["id", "name"]))
    return {task_key(each.name): each.id for each in found}.get(task_key(name))


def _tidy(name: str) -> str:
    name = " ".join(checked_text(name).split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidInput(
            f"A task's name has {len(name)} characters. Give it 1 to {MAX_NAME_LENGTH}."
        )
    return name


def summaries(project: "Project") -> list[TaskSummary]:
    query = sa.select(*tasks.c["name", "kind", "target_precision"]).order_by(tasks.c.id)
    with project.database.read() as connection:
        return [TaskSummary(**each._mapping) for each in connection.execute(query)]


def in_any_task(table: sa.Table) -> sa.ColumnElement[bool]:
    """Always true. It lets a search by item use a key that starts with the task."""
    return table.c.task_id.in_(sa.select(tasks.c.id))


def ask_for_refit(connection: sa.Connection, task_id: int | None = None) -> None:
    """Of one task, or of all."""
    which = sa.true() if task_id is None else tasks.c.id == task_id
    connection.execute(sa.update(tasks).where(which).values(revision=tasks.c.revision + 1))
