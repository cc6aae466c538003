"""A task is one question about the items. Its classes, answers, audit and leases are its own."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa

from fewlabel_models.errors import InvalidInput, NotFound
from fewlabel_models.replies import TaskSummary
from fewlabel_store.database.schema import TaskKind, labels, tasks

if TYPE_CHECKING:
    from fewlabel_store.project import Project

FIRST_TASK = "label"


class Task:
    """A handle, made without asking the database. What can change is read afresh each time."""

    def __init__(self, project: "Project", name: str) -> None:
        self.project, self.name = project, name

    @cached_property
    def id(self) -> int:
        return self._facts().id

    @cached_property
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

    def read(self) -> AbstractContextManager[sa.Connection]:
        _ = self.id, self.kind  # Looked up first, so that a transaction needs no second connection.
        return self.project.database.read()

    def write(self) -> AbstractContextManager[sa.Connection]:
        _ = self.id, self.kind
        return self.project.database.write()

    def facts(self, connection: sa.Connection) -> sa.Row:
        found = connection.execute(sa.select(tasks).filter_by(name=self.name)).first()
        if found is None:
            raise NotFound(f"There is no task named {self.name!r}. See `fewlabel tasks list`.")
        return found

    def _facts(self) -> sa.Row:
        with self.project.database.read() as connection:
            return self.facts(connection)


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
