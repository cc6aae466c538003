"""What annotators do: answer, skip and undo. Each is safe to send twice."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from secrets import token_hex

import sqlalchemy as sa

from fewlabel_models.answers import Answer
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_models.replies import Outranked, Recorded
from fewlabel_store.database.connections import where_in
from fewlabel_store.database.schema import answers, items, labels
from fewlabel_store.items.catalog import rows_by_id
from fewlabel_store.labels import leases, machines, opinions
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.opinions import append, event, in_force
from fewlabel_store.labels.tasks import Task, ask_for_refit

ANONYMOUS = "anonymous"
DIRECT = "direct"
"""The selection of a label on an item that the queue did not hand out."""
_SECOND_THOUGHTS_SECONDS = 120


@dataclass(frozen=True)
class Given:
    """An answer for the item `id`. `pseudo_label` is what the model held at the time."""

    id: str
    answer: Answer
    pseudo_label: Answer | None = None
    external_id: str | None = None

    @property
    def annotator(self) -> str:
        return self.answer.annotator or ANONYMOUS


def record(
    task: Task, given: Sequence[Given], *, settle: bool = False, seen: str | None = None
) -> Recorded:
    """Store all of `given` or none. Repeating one's own current opinion changes nothing.

    `seen` is the `sitting` in which the items were read. A settlement since then is not reversed.
    """
    with task.write() as connection:
        by_row = _one_each(rows_by_id(connection, [each.id for each in given]), given)
        known = ClassList(connection, task)
        said = [(row, each.answer) for row, each in by_row.items() if each.answer.machine]
        by_row = {row: each for row, each in by_row.items() if not each.answer.machine}
        by_machines = machines.store(known, said)
        standing = opinions.standing(connection, task, by_row)
        earlier = where_in(connection, opinions.answers_in_force(task), labels.c.item_row, by_row)
        own = {(each.item_row, each.annotator): each for each in earlier}
        people = {row: each.annotator for row, each in by_row.items()}
        selections = leases.selections(connection, task, people)
        events = []
        for row, each in by_row.items():
            classes = known.ensure(each.answer)
            # A late retry must not reopen a settled item, so an overruled opinion counts here.
            last = own.get((row, each.annotator))
            repeated = last is not None and known.current(last.classes) == classes
            if last is not None and known.unasked(last.newest_class):  # Now it says no to these.
                repeated = False
            if last is not None and each.external_id:  # Each must be withdrawable on its own.
                repeated &= last.external_id == each.external_id
            if settle:
                repeated &= opinions.is_settled(standing[row]) and last in standing[row].values()
            if repeated:
                continue
            if seen:
                _refuse_if_settled_since(known, standing[row], seen, each)
            pseudo = None if standing[row] else each.pseudo_label
            events.append(
                event(
                    row,
                    "settle" if settle else "label",
                    each.annotator,
                    selections.get(row, DIRECT),
                    classes=classes,
                    pseudo_classes=pseudo and known.find_all(pseudo),
                    external_id=each.external_id,
                    request_id=seen,
                )
            )
        disputed = append(known, events)
        leases.end(connection, task, selections)  # Another's audit goes on, and will outrank this.
        ruling = sa.select(*answers.c["item_row", "classes"]).filter_by(task_id=task.id)
        fresh = {each["item_row"] for each in events}
        outranked = [
            Outranked(id=each.id, label=known.answer(classes).label, stored=row in fresh)
            for row, classes in where_in(connection, ruling, answers.c.item_row, by_row)
            if classes != known.find_all((each := by_row[row]).answer)
        ]
    stored = len(events) + by_machines
    unchanged = len(given) - stored
    return Recorded(stored=stored, unchanged=unchanged, disputed=disputed, outranked=outranked)


def sitting(task: Task) -> str:
    """Marks this moment in the history, and one reader."""
    with task.read() as connection:
        return f"{connection.scalar(sa.select(sa.func.max(labels.c.id))) or 0}.{token_hex(6)}"


def _refuse_if_settled_since(
    known: ClassList, held: opinions.Standing, seen: str, given: Given
) -> None:
    for each in held.values():
        later = each.id > int(seen.partition(".")[0]) and each.request_id != seen
        if (
            later
            and each.action == "settle"
            and known.current(each.classes) != known.find_all(given.answer)
        ):
            raise Conflict(
                f"{each.annotator} settled {given.id!r} as {known.answer(each.classes)} meanwhile, "
                "so that stays."
            )


def skip(task: Task, ids: Sequence[str], annotator: str, request_id: str | None = None) -> None:
    """Hand the items back, and never offer them to this annotator again."""
    with task.write() as connection:
        rows = set(rows_by_id(connection, ids))
        rows -= {each.item_row for each in _done(connection, task, "skip", annotator, request_id)}
        mine = in_force(task).where(labels.c.annotator == annotator).order_by(labels.c.id)
        last = {e.item_row: e.action for e in where_in(connection, mine, labels.c.item_row, rows)}
        selections = leases.selections(connection, task, dict.fromkeys(rows, annotator))
        events = [
            event(row, "skip", annotator, selections.get(row, DIRECT), request_id=request_id)
            for row in rows
            if last.get(row) != "skip"
        ]
        append(ClassList(connection, task), events)
        leases.end(connection, task, rows, annotator=annotator)


def undo(
    task: Task, annotator: str, item_id: str | None = None, request_id: str | None = None
) -> str:
    """Revert the annotator's latest label or skip (on one item, if named); return its item's id.

    With no `request_id`, undoing a named item again at once is taken for a retry.
    """
    with task.write() as connection:
        mine = [labels.c.task_id == task.id, labels.c.annotator == annotator]
        if item_id is not None:
            mine.append(labels.c.item_row == rows_by_id(connection, [item_id])[0])

        def latest(query: sa.Select) -> sa.Row | None:
            return connection.execute(
                query.where(*mine).order_by(labels.c.id.desc()).limit(1)
            ).first()

        if item_id is not None and request_id is None and _just_undid(latest(sa.select(labels))):
            return item_id
        if done := _done(connection, task, "undo", annotator, request_id):
            row = done[0].item_row
        elif found := latest(opinions.IN_FORCE):
            row = found.item_row
            opinions.revert(ClassList(connection, task), [found], request_id=request_id)
            # The item is theirs again for a moment, selected as it was the first time.
            if row not in leases.leased_rows(connection, task):
                again = {row: found.selection}
                leases.lend(connection, task, again, annotator, _SECOND_THOUGHTS_SECONDS)
        else:
            raise Conflict(f"{annotator!r} has nothing to undo.")
        return connection.scalars(sa.select(items.c.id).where(items.c.row == row)).one()


def withdraw(task: Task, external_ids: Iterable[str]) -> int:
    """Revert the labels that another tool sent under these ids of its own."""
    with task.write() as connection:
        found = where_in(connection, in_force(task), labels.c.external_id, external_ids)
        opinions.revert(ClassList(connection, task), found)
    return len(found)


def merge_classes(task: Task, source: str, target: str) -> None:
    """Count every label of `source` as `target`, which may end disputes between the two."""
    with task.write() as connection:
        known = ClassList(connection, task)
        new = known.require(target)
        old = known.require_source(source, new)
        if old == new:
            raise InvalidInput(f"{source!r} and {target!r} are the same class already.")
        known.absorb(old, new)
        opinions.derive(known, connection.scalars(_disputed(task)).all())
        ask_for_refit(connection, task.id)


def delete_class(task: Task, name: str) -> None:
    """Its items are unlabeled again, and the history keeps what they were. A tag just goes."""
    with task.write() as connection:
        known = ClassList(connection, task)
        doomed = known.require_source(name, None)
        found = connection.execute(opinions.answers_in_force(task))
        having = [each for each in found if doomed in known.current(each.classes)]
        if known.kind == "class":
            opinions.revert(known, having)
            machines.forget_class(known, doomed)
        known.delete(doomed)
        opinions.derive(known, {each.item_row for each in having})
        ask_for_refit(connection, task.id)


def disputes(task: Task, limit: int) -> dict[int, dict[str, Answer]]:
    """Each annotator's opinion on the disputed items, by row.

    Where one person holds two, the blind one is under "NAME (audit)".
    """
    with task.read() as connection:
        known = ClassList(connection, task)
        rows = connection.scalars(_disputed(task).limit(limit)).all()
        return {
            row: {
                who + " (audit)" * (blind and (who, False) in held): known.answer(each.classes, who)
                for (who, blind), each in held.items()
            }
            for row, held in opinions.standing(connection, task, rows).items()
        }


def settled(task: Task, rows: Iterable[int]) -> set[int]:
    """Those of `rows` on which a settlement is the last word."""
    with task.read() as connection:
        standing = opinions.standing(connection, task, rows)
    return {row for row, held in standing.items() if opinions.is_settled(held)}


def skipped_by(connection: sa.Connection, task: Task, annotator: str) -> list[int]:
    query = in_force(task).where(labels.c.annotator == annotator, labels.c.action == "skip")
    return [found.item_row for found in connection.execute(query)]


def _disputed(task: Task) -> sa.Select:
    query = sa.select(answers.c.item_row).where(answers.c.task_id == task.id, answers.c.disputed)
    return query.order_by(answers.c.label_id)


def _one_each(rows: Sequence[int], given: Sequence[Given]) -> dict[int, Given]:
    by_row: dict[int, Given] = {}
    for row, each in zip(rows, given, strict=True):
        if (first := by_row.setdefault(row, each)).answer != each.answer:
            raise InvalidInput(
                f"The id {each.id!r} is labeled both {first.answer} and {each.answer}. "
                "Nothing was stored. Send one label for each id."
            )
    return by_row


def _done(
    connection: sa.Connection, task: Task, action: str, annotator: str, request_id: str | None
) -> list[sa.Row]:
    """What an earlier try of this request stored."""
    if request_id is None:
        return []
    found = connection.execute(sa.select(labels).filter_by(request_id=request_id))
    return [e for e in found if (e.task_id, e.action, e.annotator) == (task.id, action, annotator)]


def _just_undid(last: sa.Row | None) -> bool:
    if last is None or last.action != "undo" or last.request_id is not None:
        return False
    return time.time() - last.created_at < _SECOND_THOUGHTS_SECONDS
