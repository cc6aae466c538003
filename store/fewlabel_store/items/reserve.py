"""The random share of the items that is kept out of training.

Each item has a `draw` in [0, 1), a seeded hash of its group or content. Unlabeled items whose draw
is under the project's cut are reserved. The cut starts at 0.1 and falls to keep the reserve at
`MAX_RESERVED`, so the reserve stays a uniform sample, and no item that has been in the pool ever
drifts into it.
"""

import hashlib

import sqlalchemy as sa

from fewlabel_store.database.connections import set_facts
from fewlabel_store.database.schema import RESERVED, Split, answers, audits, items
from fewlabel_store.labels.tasks import ask_for_refit, in_any_task

MAX_RESERVED = 2000

DRAWN = items.c.split.in_(RESERVED) & ~items.c.declared


def draw(seed: int, key: str) -> tuple[float, Split]:
    """The key's place in the random order, and the half it would be reserved for."""
    digest = hashlib.blake2b(f"{seed}:{key}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / 2**53, "test" if digest[-1] & 1 else "validation"


def trim(connection: sa.Connection) -> None:
    """Release the highest draws to the pool. Copies share a draw, so they leave together."""
    beyond = sa.select(items.c.draw).where(DRAWN).order_by(items.c.draw).offset(MAX_RESERVED)
    cut = connection.scalar(beyond.limit(1))
    if cut is None:
        return
    released = DRAWN & (items.c.draw >= cut)
    rows = sa.select(items.c.row).where(released)
    answered = sa.select(answers.c.task_id).where(
        in_any_task(answers), answers.c.item_row.in_(rows)
    )
    for task_id in connection.scalars(answered.distinct()).all():
        ask_for_refit(connection, task_id)
    connection.execute(sa.delete(audits).where(in_any_task(audits), audits.c.item_row.in_(rows)))
    connection.execute(sa.update(items).where(released).values(split="pool"))
    set_facts(connection, reserve_cut=cut)
