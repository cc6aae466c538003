"""The random share of the items that is kept out of training, and the order it is audited in.

Each item has a `draw` in [0, 1), a seeded hash of its group or content. Unlabeled items whose draw
is under the project's cut are reserved. The cut starts at 0.1 and falls to keep the reserve at
`MAX_RESERVED`, so the reserve stays a uniform sample, and no item that has been in the pool ever
drifts into it. Audits go by rising draw.
"""

import hashlib

import sqlalchemy as sa

from fewlabel_store.database.connections import ask_for_refit, set_facts
from fewlabel_store.database.schema import ANSWERED, RESERVED, Split, items

MAX_RESERVED = 2000

_DRAWN = items.c.split.in_(RESERVED) & ~items.c.declared


def draw(seed: int, key: str) -> tuple[float, Split]:
    """The key's place in the random order, and the half it would be reserved for."""
    digest = hashlib.blake2b(f"{seed}:{key}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / 2**53, "test" if digest[-1] & 1 else "validation"


def trim(connection: sa.Connection) -> None:
    """Release the highest draws to the pool. Copies share a draw, so they leave together."""
    beyond = sa.select(items.c.draw).where(_DRAWN).order_by(items.c.draw).offset(MAX_RESERVED)
    cut = connection.scalar(beyond.limit(1))
    if cut is None:
        return
    released = _DRAWN & (items.c.draw >= cut)
    if connection.scalar(sa.select(sa.exists().where(released, ANSWERED))):
        ask_for_refit(connection)
    connection.execute(sa.update(items).where(released).values(split="pool", reached=False))
    set_facts(connection, reserve_cut=cut)


def advance_audit(connection: sa.Connection) -> None:
    """Pass over items that are labeled already, up to the first that still needs asking about.

    Each half moves on its own, so that a test label cannot change which validation labels count.
    """
    for split in RESERVED:
        ahead = (items.c.split == split) & ~items.c.reached
        stop = connection.scalar(sa.select(sa.func.min(items.c.draw)).where(ahead, ~ANSWERED))
        passed = ahead & ANSWERED & (items.c.draw < (1.0 if stop is None else stop))
        moved = connection.execute(sa.update(items).where(passed).values(reached=True))
        if moved.rowcount and split == "validation":
            ask_for_refit(connection)
