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
from fewlabel_store.labels.history import in_force
from fewlabel_store.project import Project

Counts = Counter[tuple[str, bool]]
"""By selection, and by whether the pseudo-label was confirmed."""

_KEYS = (labels.c.selection, labels.c.pseudo_class_id, labels.c.class_id)
_STANDING = (
    in_force()
    .with_only_columns(*_KEYS, sa.func.count())
    .where(labels.c.pseudo_class_id.is_not(None))
    .group_by(*_KEYS)
)


def pseudo_label_reviews(project: Project) -> Counts:
    with project.database.read() as connection:
        reported = _stored(connection, "reported")
        counts = _tally(connection.execute(_STANDING)) + _stored(connection, "deleted")
    if counts - reported:
        with suppress(Unavailable):  # With a full disk, what was reported before still holds.
            with project.database.write() as connection:
                counts |= _stored(connection, "reported")
                _store(connection, "reported", counts)
            return counts
    return reported


def keep_counts(connection: sa.Connection, rows: Iterable[int]) -> None:
    """Call before the history of the items at `rows` is erased."""
    if leaving := _tally(where_in(connection, _STANDING, labels.c.item_row, rows)):
        _store(connection, "deleted", _stored(connection, "deleted") + leaving)


def _tally(found: Iterable[sa.Row]) -> Counts:
    counts: Counts = Counter()
    for selection, pseudo, given, count in found:
        counts[selection, pseudo == given] += count
    return counts


def _stored(connection: sa.Connection, column: str) -> Counts:
    found = connection.execute(sa.select(*review_counts.c["selection", "confirmed", column]))
    return +Counter({(selection, confirmed): count for selection, confirmed, count in found})


def _store(connection: sa.Connection, column: str, counts: Counts) -> None:
    for (selection, confirmed), count in counts.items():
        key = {"selection": selection, "confirmed": confirmed}
        change = sa.update(review_counts).filter_by(**key).values({column: count})
        if not connection.execute(change).rowcount:
            new = key | {"deleted": 0, "reported": 0, column: count}
            connection.execute(sa.insert(review_counts).values(new))
