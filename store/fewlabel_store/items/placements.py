"""Where the reserved items stand, as an export records it."""

from fewlabel_store.database.connections import facts
from fewlabel_store.files.sources.records import Placement
from fewlabel_store.labels import audit
from fewlabel_store.labels.opinions import standing
from fewlabel_store.labels.tasks import Task


def placements(task: Task) -> dict[int, Placement]:
    """By row. Any other item is in the pool."""
    with task.read() as connection:
        cut, reserved = facts(connection).reserve_cut, audit.reserved(connection, task.id)
        opinions = standing(connection, task, [each.row for each in reserved])
    found = {}
    for each in reserved:
        chance = None if each.reach is None else 1 if each.declared else audit.chance(each, cut)
        found[each.row] = Placement(
            split=each.split,
            blind=any(blind for _, blind in opinions[each.row]),
            audit_chance=chance,
            draw=None if each.declared else each.draw,
            reserve_share=None if each.declared else cut,
        )
    return found
