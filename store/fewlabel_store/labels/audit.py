"""The order in which reserved items are asked about, and the chance that each had of being asked.

Priority sampling (Duffield, Lund and Thorup 2007), in rounds. An item's priority is its draw over
its interest, and a round takes the lowest. The next priority, times an item's interest, is the
cut-off that its draw was held against. Its `reach` is the largest such cut-off so far. Draws are
uniform under the reserve's cut, so weights of cut / reach undo what the interests favoured.

Only a reached item's label counts. An unreached one needs no reach: the cut-off that gets to it
will be its largest.
"""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType

import sqlalchemy as sa

from fewlabel_store.database.connections import upsert
from fewlabel_store.database.schema import RESERVED, answers, audits, items, items_own
from fewlabel_store.labels.tasks import Task, ask_for_refit

Interest = Mapping[int, float]
"""By row, each in (0, 1]. A row that is left out has 1."""

EVEN: Interest = MappingProxyType({})


def order(connection: sa.Connection, task: Task, interest: Interest = EVEN) -> list[int]:
    """The reserved items that have no answer yet, in the order to ask about them."""
    waiting = [each for each in reserved(connection, task.id) if not each.answered]
    waiting.sort(
        key=lambda e: (e.reach is None, _priority(e, interest if e.reach is None else EVEN), e.row)
    )
    return [each.row for each in waiting]


def reach(
    connection: sa.Connection, task: Task, asked: Collection[int], interest: Interest
) -> None:
    """End a round in which the items at `asked` were handed out."""
    found = reserved(connection, task.id)
    fresh = [each for each in found if each.row in asked and each.reach is None]
    cut_offs = [(each, 1.0) for each in fresh if each.declared]
    if taken := [_priority(each, interest) for each in fresh if not each.declared]:
        drawn, last = [each for each in found if not each.declared], max(taken)
        waiting = (_priority(e, interest) for e in drawn if e.reach is None and not e.answered)
        # Lower ones were passed by, as when this annotator had skipped them. They are reached too.
        tau = min((priority for priority in waiting if priority > last), default=float("inf"))
        cut_offs += [
            (each, min(1.0, tau * interest.get(each.row, 1)))
            for each in drawn
            if each.reach is not None or _priority(each, interest) < tau
        ]
    _raise_reach(connection, task.id, cut_offs)
    advance(connection, task.id)


def advance(connection: sa.Connection, task_id: int, halves: Iterable[str] = RESERVED) -> None:
    """Pass over items that are labeled already, up to the first that still needs asking about.

    Each half moves on its own, so that a test label cannot change which validation labels count.
    """
    for half in halves:
        found = _reserved(task_id, [half]).subquery()
        ahead = sa.select(found).where(found.c.reach.is_(None))
        first = connection.execute(ahead.where(~found.c.answered).order_by(found.c.draw).limit(1))
        stop = next((each.draw for each in first.all()), 1.0)
        if passed := connection.execute(ahead.where(found.c.draw < stop)).all():
            earlier = sa.select(found).where(~found.c.declared, found.c.reach < stop)
            held = [*passed, *connection.execute(earlier)]
            _raise_reach(connection, task_id, [(each, stop) for each in held])


def set_reach(connection: sa.Connection, task_id: int, reaches: Mapping[int, float]) -> None:
    new = [{"task_id": task_id, "item_row": row, "reach": each} for row, each in reaches.items()]
    upsert(connection, audits, new)


def chance(item: sa.Row, cut: float) -> float:
    """That a reached item would be reached, given that it is reserved. NaN in a declared sample."""
    return float("nan") if item.declared else min(item.reach, cut) / cut


def reserved(connection: sa.Connection, task_id: int) -> list[sa.Row]:
    """Each reserved item's `row`, `split`, `draw`, `declared`, `answered`, and `reach` or None."""
    return list(connection.execute(_reserved(task_id, RESERVED)))


def _reserved(task_id: int, halves: Iterable[str]) -> sa.Select:
    return sa.select(
        *items.c["row", "split", "draw", "declared"],
        items_own(answers.c.label_id, task_id).is_not(None).label("answered"),
        items_own(audits.c.reach, task_id).label("reach"),
    ).where(items.c.split.in_(halves))


def _priority(item: sa.Row, interest: Interest) -> float:
    return item.draw / interest.get(item.row, 1)


def _raise_reach(
    connection: sa.Connection, task_id: int, cut_offs: Iterable[tuple[sa.Row, float]]
) -> None:
    raised = [(each, new) for each, new in cut_offs if each.reach is None or new > each.reach]
    set_reach(connection, task_id, {each.row: new for each, new in raised})
    if any(
        each.reach is None and each.answered and each.split == "validation" for each, _ in raised
    ):
        ask_for_refit(connection, task_id)
