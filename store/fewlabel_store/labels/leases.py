"""Who is looking at which item. A lease only steers the queue: it never blocks a label."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from fewlabel_models.chunks import batches
from fewlabel_store.database.connections import MAX_PARAMETERS, now, upsert, where_in
from fewlabel_store.database.schema import answers, items, leases, of_item
from fewlabel_store.items.catalog import rows_by_id
from fewlabel_store.labels import audit
from fewlabel_store.labels.tasks import Task

AUDIT = "audit"
"""The selection of a blind answer: one under an audit lease, or in a declared sample."""
_RELEASED = 0


def leased_rows(connection: sa.Connection, task: Task | None = None) -> list[int]:
    """In `task`, or in any."""
    active = sa.select(leases.c.item_row).where(leases.c.expires_at > now(connection))
    return list(connection.scalars(active.filter_by(task_id=task.id) if task else active))


def grant(
    task: Task,
    picks: Mapping[int, str],
    annotator: str,
    seconds: float,
    interest: audit.Interest = audit.EVEN,
) -> set[int]:
    """Lease the rows of `picks` (row to selection) that are still free, and return those.

    `interest` is what the audit picks were ordered by.
    """
    unanswered = ~sa.exists().where(of_item(answers, task.id))
    with task.write() as connection:
        open_rows = sa.select(items.c.row).where(items.c.row.in_(picks), unanswered)
        free = set(connection.scalars(open_rows)) - set(leased_rows(connection, task))
        lend(connection, task, {row: picks[row] for row in free}, annotator, seconds)
        if audited := {row for row in free if picks[row] == AUDIT}:
            audit.reach(connection, task, audited, interest)
    return free


def lend(
    connection: sa.Connection, task: Task, picks: Mapping[int, str], annotator: str, seconds: float
) -> None:
    terms = {"task_id": task.id, "annotator": annotator, "expires_at": now(connection) + seconds}
    new = [{"item_row": row, "selection": selection} | terms for row, selection in picks.items()]
    upsert(connection, leases, new)


def release(task: Task, annotator: str, ids: Sequence[str] | None = None) -> int:
    """End the annotator's leases (on `ids`, if given), so that others can have the items."""
    with task.write() as connection:
        held = sa.update(leases).filter_by(task_id=task.id, annotator=annotator)
        held = held.where(leases.c.expires_at > now(connection))
        if ids is not None:
            held = held.where(leases.c.item_row.in_(rows_by_id(connection, ids)))
        return connection.execute(held.values(expires_at=_RELEASED)).rowcount


def renew(task: Task, annotator: str, ids: Sequence[str], seconds: float) -> int:
    with task.write() as connection:
        rows = sa.select(items.c.row).where(items.c.id.in_(ids))
        held = sa.update(leases).filter_by(task_id=task.id, annotator=annotator)
        held = held.where(leases.c.expires_at != _RELEASED, leases.c.item_row.in_(rows))
        return connection.execute(held.values(expires_at=now(connection) + seconds)).rowcount


def selections(
    connection: sa.Connection, task: Task, annotators: Mapping[int, str]
) -> dict[int, str]:
    """How the queue chose those of the rows that it handed out, given who is answering each.

    An audit is blind only for whoever was handed it and has not given it back.
    """
    query = sa.select(leases).filter_by(task_id=task.id)
    return {
        each.item_row: each.selection
        for each in where_in(connection, query, leases.c.item_row, annotators)
        if each.selection != AUDIT
        or (each.annotator == annotators[each.item_row] and each.expires_at != _RELEASED)
    }


def end(connection: sa.Connection, task: Task, rows: Iterable[int], **only: str) -> None:
    for batch in batches(rows, MAX_PARAMETERS):
        held = sa.delete(leases).filter_by(task_id=task.id, **only)
        connection.execute(held.where(leases.c.item_row.in_(batch)))
