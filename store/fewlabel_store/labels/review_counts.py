"""How often people confirmed or corrected a pseudo-label, as counts that never fall.

An undone answer does not count. If it has been reported already, the count stays where it is
until another answer has taken its place. A deleted item's review still counts.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import sqlalchemy as sa

from fewlabel_models.errors import Unavailable
from fewlabel_store.database.connections import where_in
from fewlabel_store.database.schema import labels, review_counts
from fewlabel_store.labels.opinions import IN_FORCE
from fewlabel_store.labels.tasks import Task

Counts = Counter[tuple[str, bool]]
"""By selection, and by whether the pseudo-label was confirmed."""

_KEYS = labels.c["selection", "pseudo_classes", "classes"]


def pseudo_label_reviews(task: Task) -> Counts:
    with task.read() as connection:
        reported = _stored(connection, task.id, "reported")
        counts = _tally(connection.execute(_standing(task.id)))
        counts += _stored(connection, task.id, "deleted")
    if counts - reported:
        with suppress(Unavailable):  # With a full disk, what was reported before still holds.
            with task.write() as connection:
                counts |= _stored(connection, task.id, "reported")
                _store(connection, task.id, "reported", counts)
            return counts
    return reported


def keep_counts(connection: sa.Connection, task_id: int, rows: Iterable[int]) -> None:
    """Call before the history of the items at `rows` is erased."""
    if leaving := _tally(where_in(connection, _standing(task_id), labels.c.item_row, rows)):
        _store(connection, task_id, "deleted", _stored(connection, task_id, "deleted") + leaving)


def _standing(task_id: int) -> sa.Select:
    reviews = IN_FORCE.where(labels.c.task_id == task_id, labels.c.pseudo_classes.is_not(None))
    return reviews.with_only_columns(*_KEYS, sa.func.count()).group_by(*_KEYS)


def _tally(found: Iterable[sa.Row]) -> Counts:
    counts: Counts = Counter()
    for selection, pseudo, given, count in found:
        counts[selection, pseudo == given] += count
    return counts


def _stored(connection: sa.Connection, task_id: int, column: str) -> Counts:
    query = sa.select(*review_counts.c["selection", "confirmed", column])
    found = connection.execute(query.filter_by(task_id=task_id))
    return +Counter({(selection, confirmed): count for selection, confirmed, count in found})


def _store(connection: sa.Connection, task_id: int, column: str, counts: Counts) -> None:
    for (selection, confirmed), count in counts.items():
        key = {"task_id": task_id, "selection": selection, "confirmed": confirmed}
        change = sa.update(review_counts).filter_by(**key).values({column: count})
        if not connection.execute(change).rowcount:
            new = key | {"deleted": 0, "reported": 0, column: count}
            connection.execute(sa.insert(review_counts).values(new))
