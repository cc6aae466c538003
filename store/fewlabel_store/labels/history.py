"""Labels as an append-only history, and each item's current label as derived from it.

An item's label is the latest opinion that has not been undone. It is *disputed* while people's
latest opinions differ. A person's opinion replaces an imported one, and a settlement replaces
all before it.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from fewlabel_models.chunks import batches
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_store.database.connections import MAX_PARAMETERS, ask_for_refit, now, where_in
from fewlabel_store.database.schema import ANSWERED, RESERVED, items, labels, leases
from fewlabel_store.items import reserve
from fewlabel_store.items.catalog import rows_by_id
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.project import Project

IMPORTED = "import"
"""The selection of a label that came with its item, and its annotator when none is named."""
DIRECT = "direct"
"""The selection of a label on an item that the queue did not hand out."""
_SECOND_THOUGHTS_SECONDS = 120


@dataclass(frozen=True)
class Answer:
    """`label` None means "none of these". `pseudo_label` is what the model held at the time."""

    id: str
    label: str | None
    pseudo_label: str | None = None
    external_id: str | None = None


@dataclass(frozen=True)
class Recorded:
    stored: int
    unchanged: int
    disputed: int


def record(
    project: Project, answers: Sequence[Answer], annotator: str, *, settle: bool = False
) -> Recorded:
    """Store all of `answers` or none. Repeating one's own current opinion changes nothing."""
    with project.database.write() as connection:
        rows = rows_by_id(connection, [answer.id for answer in answers])
        known = ClassList(connection)
        standing = _opinions(connection, rows)
        mine = _answers_in_force().where(labels.c.annotator == annotator)
        own = {each.item_row: each for each in where_in(connection, mine, labels.c.item_row, rows)}
        selections = _selections(connection, rows)
        events = []
        for row, answer in _one_each(rows, answers).items():
            class_id = None if answer.label is None else known.ensure(answer.label)
            held = {who: known.current(event.class_id) for who, event in standing[row].items()}
            # A late retry must not reopen a settled item, so an overruled opinion counts here.
            last = standing[row].get(annotator) if settle else own.get(row)
            repeated = last is not None and known.current(last.class_id) == class_id
            if last is not None and answer.external_id:  # Each must be withdrawable on its own.
                repeated &= last.external_id == answer.external_id
            if repeated and (not settle or _is_settled(standing[row])):
                continue
            pseudo = known.find(answer.pseudo_label) if answer.pseudo_label and not held else None
            events.append(
                event(
                    row,
                    "settle" if settle else "label",
                    annotator,
                    selections.get(row, DIRECT),
                    class_id=class_id,
                    pseudo_class_id=pseudo,
                    external_id=answer.external_id,
                )
            )
        disputed = append(connection, events, known)
        _end_leases(connection, rows)
    return Recorded(len(events), len(answers) - len(events), disputed)


def skip(project: Project, ids: Sequence[str], annotator: str) -> None:
    """Hand the items back, and never offer them to this annotator again."""
    with project.database.write() as connection:
        rows = rows_by_id(connection, ids)
        selections = _selections(connection, rows)
        events = [event(row, "skip", annotator, selections.get(row, DIRECT)) for row in set(rows)]
        append(connection, events, ClassList(connection))
        _end_leases(connection, rows, leases.c.annotator == annotator)


def undo(project: Project, annotator: str, item_id: str | None = None) -> str:
    """Revert the annotator's latest label or skip (on one item, if named); return its item's id."""
    with project.database.write() as connection:
        query = in_force().where(labels.c.annotator == annotator)
        if item_id is not None:
            query = query.where(labels.c.item_row == rows_by_id(connection, [item_id])[0])
        latest = connection.execute(query.order_by(labels.c.id.desc()).limit(1)).first()
        if latest is None:
            raise Conflict(f"{annotator!r} has nothing to undo.")
        _revert(connection, [latest])
        # The item is theirs again for a moment, selected as it was the first time.
        moment = now(connection)
        _end_leases(connection, [latest.item_row], leases.c.expires_at <= moment)
        held = sa.select(leases.c.item_row).where(leases.c.item_row == latest.item_row)
        if connection.scalar(held) is None:
            until = moment + _SECOND_THOUGHTS_SECONDS
            lease = {"annotator": annotator, "selection": latest.selection, "expires_at": until}
            connection.execute(sa.insert(leases).values(item_row=latest.item_row, **lease))
        return connection.scalars(sa.select(items.c.id).where(items.c.row == latest.item_row)).one()


def withdraw(project: Project, external_ids: Iterable[str]) -> int:
    """Revert the labels that another tool sent under these ids of its own."""
    with project.database.write() as connection:
        found = where_in(connection, in_force(), labels.c.external_id, external_ids)
        _revert(connection, found)
    return len(found)


def merge_classes(project: Project, source: str, target: str) -> None:
    """Count every label of `source` as `target`, which may end disputes between the two."""
    with project.database.write() as connection:
        known = ClassList(connection)
        new = known.require(target)
        old = known.require_source(source, new)
        if old == new:
            raise InvalidInput(f"{source!r} and {target!r} are the same class already.")
        known.absorb(old, new)
        disputed = sa.select(items.c.row).where(ANSWERED, items.c.disputed)
        _derive(connection, connection.scalars(disputed).all(), known)
        ask_for_refit(connection)


def disputes(project: Project, limit: int) -> dict[int, dict[str, str | None]]:
    """Each annotator's opinion on the disputed items, by row."""
    with project.database.read() as connection:
        known = ClassList(connection)
        query = sa.select(items.c.row).where(ANSWERED, items.c.disputed).order_by(items.c.label_id)
        standing = _opinions(connection, connection.scalars(query.limit(limit)).all())
        return {
            row: {who: known.name(event.class_id) for who, event in opinions.items()}
            for row, opinions in standing.items()
        }


def settled(project: Project, rows: Iterable[int]) -> set[int]:
    """Those of `rows` on which a settlement is the last word."""
    with project.database.read() as connection:
        return {row for row, held in _opinions(connection, rows).items() if _is_settled(held)}


def skipped_by(connection: sa.Connection, annotator: str) -> list[int]:
    query = in_force().where(labels.c.annotator == annotator, labels.c.action == "skip")
    return [found.item_row for found in connection.execute(query)]


def event(row: int, action: str, annotator: str, selection: str, **more: Any) -> dict[str, Any]:
    blank = dict.fromkeys(("class_id", "reverts", "pseudo_class_id", "external_id"))
    who = {"annotator": annotator, "selection": selection, "created_at": time.time()}
    return {"item_row": row, "action": action} | who | blank | more


def append(connection: sa.Connection, events: Sequence[dict[str, Any]], known: ClassList) -> int:
    """Extend the history. Returns how many of the items concerned are now disputed."""
    if not events:
        return 0
    connection.execute(sa.insert(labels), events)
    rows = {each["item_row"] for each in events if each["action"] != "skip"}
    disputed = _derive(connection, rows, known)
    splits = {s for (s,) in where_in(connection, sa.select(items.c.split), items.c.row, rows)}
    if splits.intersection(RESERVED):
        reserve.advance_audit(connection)
    if splits - {"test"}:
        ask_for_refit(connection)
    return disputed


def in_force() -> sa.Select:
    undoing = labels.alias()
    undone = sa.exists().where(
        undoing.c.item_row == labels.c.item_row, undoing.c.reverts == labels.c.id
    )
    return sa.select(labels).where(labels.c.action != "undo", ~undone)


def _answers_in_force() -> sa.Select:
    return in_force().where(labels.c.action != "skip").order_by(labels.c.id)


def _one_each(rows: Sequence[int], answers: Sequence[Answer]) -> dict[int, Answer]:
    by_row: dict[int, Answer] = {}
    for row, answer in zip(rows, answers, strict=True):
        if (first := by_row.setdefault(row, answer)).label != answer.label:
            raise InvalidInput(
                f"The id {answer.id!r} is labeled both {first.label!r} and {answer.label!r}. "
                "Nothing was stored. Send one label for each id."
            )
    return by_row


def _revert(connection: sa.Connection, found: Sequence[sa.Row]) -> None:
    events = [event(e.item_row, "undo", e.annotator, e.selection, reverts=e.id) for e in found]
    append(connection, events, ClassList(connection))


def _opinions(connection: sa.Connection, rows: Iterable[int]) -> dict[int, dict[str, sa.Row]]:
    """Per item, each annotator's standing opinion, oldest first."""
    standing: dict[int, dict[str, sa.Row]] = defaultdict(dict)
    for found in where_in(connection, _answers_in_force(), labels.c.item_row, set(rows)):
        opinions = standing[found.item_row]
        if found.action == "settle":
            opinions.clear()
        opinions.pop(IMPORTED, None)
        opinions.pop(found.annotator, None)
        opinions[found.annotator] = found
    return standing


def _is_settled(opinions: dict[str, sa.Row]) -> bool:
    return [each.action for each in opinions.values()] == ["settle"]


def _derive(connection: sa.Connection, rows: Collection[int], known: ClassList) -> int:
    standing = _opinions(connection, rows)
    updates = []
    for row in rows:
        opinions = list(standing[row].values())
        updates.append(
            {
                "at": row,
                "label_id": opinions[-1].id if opinions else None,
                "class_id": known.current(opinions[-1].class_id) if opinions else None,
                "disputed": len({known.current(each.class_id) for each in opinions}) > 1,
            }
        )
    if updates:
        connection.execute(sa.update(items).where(items.c.row == sa.bindparam("at")), updates)
    return sum(bool(update["disputed"]) for update in updates)


def _selections(connection: sa.Connection, rows: Iterable[int]) -> dict[int, str]:
    found = where_in(connection, sa.select(leases), leases.c.item_row, rows)
    return {lease.item_row: lease.selection for lease in found}


def _end_leases(
    connection: sa.Connection, rows: Iterable[int], *only: sa.ColumnElement[bool]
) -> None:
    for batch in batches(rows, MAX_PARAMETERS):
        connection.execute(sa.delete(leases).where(leases.c.item_row.in_(batch), *only))
