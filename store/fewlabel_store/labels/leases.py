"""Who is looking at which item. A lease only steers the queue: it never blocks a label."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from fewlabel_store.database.connections import now
from fewlabel_store.database.schema import ANSWERED, RESERVED, items, leases
from fewlabel_store.items import reserve
from fewlabel_store.items.catalog import rows_by_id
from fewlabel_store.project import Project

AUDIT = "audit"


def leased_rows(connection: sa.Connection) -> list[int]:
    active = sa.select(leases.c.item_row).where(leases.c.expires_at > now(connection))
    return list(connection.scalars(active))


def audit_order(connection: sa.Connection) -> list[int]:
    """The reserved items that have no answer yet, in the order to ask about them."""
    waiting = sa.select(items.c.row).where(items.c.split.in_(RESERVED), ~ANSWERED)
    return list(connection.scalars(waiting.order_by(items.c.draw, items.c.row)))


def grant(project: Project, picks: Mapping[int, str], annotator: str, seconds: float) -> set[int]:
    """Lease the rows of `picks` (row to selection) that are still free, and return those."""
    with project.database.write() as connection:
        open_rows = sa.select(items.c.row).where(items.c.row.in_(picks), ~ANSWERED)
        free = set(connection.scalars(open_rows)) - set(leased_rows(connection))
        if not free:
            return free
        connection.execute(sa.delete(leases).where(leases.c.item_row.in_(free)))
        terms = {"annotator": annotator, "expires_at": now(connection) + seconds}
        new = [{"item_row": row, "selection": picks[row]} | terms for row in free]
        connection.execute(sa.insert(leases), new)
        if audits := [row for row in free if picks[row] == AUDIT]:
            connection.execute(sa.update(items).where(items.c.row.in_(audits)).values(reached=True))
            reserve.advance_audit(connection)
    return free


def release(project: Project, annotator: str, ids: Sequence[str] | None = None) -> int:
    """End the annotator's leases (on `ids`, if given), so that others can have the items."""
    with project.database.write() as connection:
        held = (leases.c.annotator == annotator) & (leases.c.expires_at > now(connection))
        if ids is not None:
            held &= leases.c.item_row.in_(rows_by_id(connection, ids))
        return connection.execute(sa.update(leases).where(held).values(expires_at=0)).rowcount
