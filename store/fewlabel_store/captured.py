"""Items taken from traffic. They join the pool, never the reserve."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from fewlabel_models.inputs import Input
from fewlabel_store.database import where_in
from fewlabel_store.deleting import delete_items
from fewlabel_store.importing import add_records
from fewlabel_store.items import content_hash
from fewlabel_store.project import Project
from fewlabel_store.schema import ANSWERED, items
from fewlabel_store.sources.records import Record

_WHEN = "captured_at"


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


def waiting(project: Project) -> dict[str, float]:
    """When each captured item that nobody has answered for was captured, by id."""
    query = sa.select(items.c.id, items.c.metadata).where(items.c.captured == sa.true(), ~ANSWERED)
    with project.database.read() as connection:
        return {key: (more or {}).get(_WHEN, 0) for key, more in connection.execute(query)}


def forget_older(project: Project, moment: float) -> int:
    """Erase the waiting items captured before `moment`. Returns how many still wait."""
    found = waiting(project)
    if expired := [key for key, when in found.items() if when < moment]:
        delete_items(project, expired)
    return len(found) - len(expired)
