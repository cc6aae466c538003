"""Items taken from traffic. They join the pool, never the reserve."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from fewlabel_models.modalities.inputs import Input
from fewlabel_store.database.connections import where_in
from fewlabel_store.database.schema import answers, items
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items.catalog import content_hash
from fewlabel_store.items.erasure import delete_chosen
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels.leases import leased_rows
from fewlabel_store.labels.tasks import in_any_task
from fewlabel_store.project import Project

_WHEN = "captured_at"
_ANSWERED = sa.exists().where(in_any_task(answers), answers.c.item_row == items.c.row)
_WAITING = (items.c.captured == sa.true()) & ~_ANSWERED


def add(project: Project, inputs: Sequence[Input]) -> None:
    """Store those that copy no item. Their metadata holds the Unix time, as `captured_at`."""
    new = {content_hash(each): each for each in inputs}
    with project.database.read() as connection:
        for (known,) in where_in(connection, sa.select(items.c.hash), items.c.hash, list(new)):
            new.pop(known, None)
    if new:
        now = int(time.time())
        records = [
            Record(where="traffic", input=each, metadata={_WHEN: now}) for each in new.values()
        ]
        add_records(project, project.kind, records, captured=True)


def waiting(project: Project) -> list[str]:
    """The ids of the captured items that nobody has answered for."""
    with project.database.read() as connection:
        return list(connection.scalars(sa.select(items.c.id).where(_WAITING)))


def forget_older(project: Project, moment: float) -> None:
    """Erase the waiting items captured before `moment`, unless someone is looking at them."""

    def expired(connection: sa.Connection) -> set[int]:
        found = connection.execute(sa.select(*items.c["row", "metadata"]).where(_WAITING))
        old = {row for row, more in found if (more or {}).get(_WHEN, 0) < moment}
        return old.difference(leased_rows(connection))

    with project.database.read() as connection:  # Seldom is there a reason to write.
        due = expired(connection)
    if due:
        delete_chosen(project, expired)
