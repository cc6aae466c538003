"""The append-only history of a task, and each item's answer as derived from it.

An item's answer is the latest opinion that has not been undone, but a blind one outranks those
given with the model's guess in view. It is *disputed* while the standing opinions differ. A
person's opinion replaces an imported one, and a settlement replaces all before it. Feedback from an
app replaces earlier feedback. On a reserved item it is set *aside*, and is no opinion.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from fewlabel_models.chunks import batches
from fewlabel_store.database.connections import MAX_PARAMETERS, upsert, where_in
from fewlabel_store.database.schema import RESERVED, answers, items, labels
from fewlabel_store.labels import audit
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.leases import AUDIT
from fewlabel_store.labels.tasks import Task, ask_for_refit

IMPORTED = "import"
"""The selection of a label that came with its item, and its annotator when none is named."""
FEEDBACK = "feedback"

Standing = dict[tuple[str, bool], sa.Row]
"""An item's opinions, oldest first, by annotator and by whether they are blind."""

_undoing = labels.alias()
IN_FORCE = sa.select(labels).where(
    labels.c.action.not_in(("undo", "aside")),
    ~sa.exists().where(_undoing.c.item_row == labels.c.item_row, _undoing.c.reverts == labels.c.id),
)
"""People's labels, settlements and skips that have not been undone, in every task."""

_BLANK = dict.fromkeys(
    (
        *("classes", "reverts", "pseudo_classes"),
        *("external_id", "request_id", "import_id", "model_version"),
    )
)


def in_force(task: Task) -> sa.Select:
    return IN_FORCE.where(labels.c.task_id == task.id)


def answers_in_force(task: Task) -> sa.Select:
    return in_force(task).where(labels.c.action != "skip").order_by(labels.c.id)


def event(row: int, action: str, annotator: str, selection: str, **more: Any) -> dict[str, Any]:
    who = {"annotator": annotator, "created_at": time.time()}
    return {"item_row": row, "action": action, "selection": selection} | who | _BLANK | more


def append(known: ClassList, events: Sequence[dict[str, Any]], *, advance: bool = True) -> int:
    """Extend the history. Returns how many of the items concerned are now disputed."""
    if not events:
        return 0
    connection, task = known.connection, known.task
    for each in events:
        if each.get("newest_class") is None:
            each["newest_class"] = known.newest
    connection.execute(sa.insert(labels), [each | {"task_id": task.id} for each in events])
    rows = {each["item_row"] for each in events if each["action"] not in ("skip", "aside")}
    disputed = derive(known, rows)
    splits = {s for (s,) in where_in(connection, sa.select(items.c.split), items.c.row, rows)}
    if advance:
        audit.advance(connection, task.id, splits.intersection(RESERVED))
    if splits - {"test"}:
        ask_for_refit(connection, task.id)
    return disputed


def standing(connection: sa.Connection, task: Task, rows: Iterable[int]) -> dict[int, Standing]:
    by_row: dict[int, Standing] = defaultdict(dict)
    for found in where_in(connection, answers_in_force(task), labels.c.item_row, set(rows)):
        opinions, blind = by_row[found.item_row], found.selection == AUDIT
        if found.action == "settle":  # It takes a blind answer's rank along with its place.
            blind |= any(was_blind for _, was_blind in opinions)
            opinions.clear()
        for replaced in ((IMPORTED, False), (found.annotator, False), (found.annotator, blind)):
            opinions.pop(replaced, None)
        if found.selection == FEEDBACK:
            for key in [key for key, each in opinions.items() if each.selection == FEEDBACK]:
                del opinions[key]
        opinions[found.annotator, blind] = found
    return by_row


def is_settled(opinions: Standing) -> bool:
    return [each.action for each in opinions.values()] == ["settle"]


def derive(known: ClassList, rows: Collection[int]) -> int:
    """Bring `answers` up to date. Returns how many of `rows` are disputed."""
    connection, task = known.connection, known.task
    by_row, derived = standing(connection, task, rows), []
    for row, opinions in by_row.items():
        blind = [each for (_, is_blind), each in opinions.items() if is_blind]
        *_, ruling = blind or opinions.values()
        unasked = set().union(*(known.unasked(each.newest_class) for each in opinions.values()))
        views = {frozenset(known.current(each.classes)) - unasked for each in opinions.values()}
        derived.append(
            {
                "task_id": task.id,
                "item_row": row,
                "label_id": ruling.id,
                "classes": known.current(ruling.classes),
                "disputed": len(views) > 1,
            }
        )
    upsert(connection, answers, derived)
    for batch in batches(set(rows) - by_row.keys(), MAX_PARAMETERS):
        unanswered = sa.delete(answers).filter_by(task_id=task.id)
        connection.execute(unanswered.where(answers.c.item_row.in_(batch)))
    return sum(each["disputed"] for each in derived)


def revert(known: ClassList, found: Sequence[sa.Row], **more: Any) -> None:
    append(
        known,
        [event(e.item_row, "undo", e.annotator, e.selection, reverts=e.id, **more) for e in found],
    )
