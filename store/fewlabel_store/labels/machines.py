"""Labels from a language model, a rule or an old system. Each has its `source`'s name.

They lie apart from the history, so nothing that reads people's answers can take one for that.
"""

import time
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from fewlabel_models.answers import Answer
from fewlabel_models.errors import NotFound
from fewlabel_store.database.connections import upsert, where_in
from fewlabel_store.database.schema import items, machine_labels
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.tasks import Task, ask_for_refit

UNNAMED = "machine"
HINTS = "topics"
"""The source of an adopted topic's members. It says nothing of their other tags."""
_MOST_READ = 10_000


def store(
    known: ClassList, said: Sequence[tuple[int, Answer]], import_id: int | None = None
) -> int:
    """Each replaces what its source said of that row before. Returns how many are news."""
    if not said:
        return 0
    new = {(row, each.annotator or UNNAMED): known.ensure(each) for row, each in said}
    newest = {(row, each.annotator or UNNAMED): known.newest_for(each) for row, each in said}
    for old in _at(known.connection, known.task, {row for row, _ in new}):
        key = old.item_row, old.source
        current = old.classes is not None and not known.unasked(old.newest_class)
        if current and new.get(key) == known.current(old.classes):
            del new[key]
    changes = {key: {"classes": ids, "newest_class": newest[key]} for key, ids in new.items()}
    _write(known, changes, import_id)
    if new:
        ask_for_refit(known.connection, known.task.id)
    return len(new)


def record(task: Task, said: Sequence[tuple[int, Answer]]) -> int:
    with task.write() as connection:
        return store(ClassList(connection, task), said)


def record_silence(task: Task, source: str, rows: Iterable[int]) -> None:
    """It was asked about these, and gave no usable reply."""
    with task.write() as connection:
        silent = {(row, source): {"classes": None, "newest_class": None} for row in rows}
        _write(ClassList(connection, task), silent, None)


def asked(task: Task, source: str) -> list[int]:
    query = sa.select(machine_labels.c.item_row).filter_by(task_id=task.id, source=source)
    with task.read() as connection:
        return list(connection.scalars(query))


def withdraw(task: Task, source: str) -> int:
    with task.write() as connection:
        whole = sa.delete(machine_labels).filter_by(task_id=task.id, source=source)
        if not (count := connection.execute(whole).rowcount):
            raise NotFound(f"No machine named {source!r} gave labels. See `fewlabel sources list`.")
        ask_for_refit(connection, task.id)
    return count


def counts(connection: sa.Connection, task: Task) -> dict[str, int]:
    """By source, in the order of their names."""
    query = sa.select(machine_labels.c.source, sa.func.count(machine_labels.c.classes))
    query = query.filter_by(task_id=task.id).group_by(machine_labels.c.source)
    return dict(sorted(dict(connection.execute(query).all()).items()))


def sampled(connection: sa.Connection, task: Task) -> dict[str, list[sa.Row]]:
    """Each source's labels with their items' `row` and `split`. Of very many, a random share."""
    own = machine_labels.c.task_id == task.id
    query = sa.select(*items.c["row", "split"], *machine_labels.c["classes", "newest_class"])
    query = query.join_from(machine_labels, items, machine_labels.c.item_row == items.c.row)
    query = query.where(own, machine_labels.c.classes.is_not(None)).order_by(machine_labels.c.draw)
    found: dict[str, list[sa.Row]] = {}
    after = sa.select(sa.func.min(machine_labels.c.source)).where(own)
    while source := connection.scalar(
        after.where(machine_labels.c.source > max(found, default=""))
    ):
        some = query.where(machine_labels.c.source == source).limit(_MOST_READ)
        found[source] = list(connection.execute(some))
    return found


def latest(task: Task, rows: Iterable[int]) -> dict[int, Answer]:
    """The newest machine label of those of `rows` that have one."""
    with task.read() as connection:
        known = ClassList(connection, task)
        return {
            each.item_row: known.answer(each.classes, each.source, each.newest_class, machine=True)
            for each in sorted(_at(connection, task, rows), key=lambda each: each.created_at)
            if each.classes is not None
        }


def forget_class(known: ClassList, class_id: int) -> None:
    given = sa.select(machine_labels.c.classes).filter_by(task_id=known.task.id).distinct()
    for ids in known.connection.scalars(given).all():
        if ids and class_id in known.current(ids):
            having = sa.delete(machine_labels).filter_by(task_id=known.task.id, classes=ids)
            known.connection.execute(having)


def _at(connection: sa.Connection, task: Task, rows: Iterable[int]) -> list[sa.Row]:
    query = sa.select(machine_labels).filter_by(task_id=task.id)
    return where_in(connection, query, machine_labels.c.item_row, rows)


def _write(known: ClassList, changes: dict[tuple[int, str], dict], import_id: int | None) -> None:
    """An item that was deleted meanwhile is passed over."""
    query, rows = sa.select(*items.c["row", "draw"]), {row for row, _ in changes}
    draws = dict(map(tuple, where_in(known.connection, query, items.c.row, rows)))
    shared = {"task_id": known.task.id, "import_id": import_id, "created_at": time.time()}
    new = [
        {"item_row": row, "source": source, "draw": draws[row], "classes": said["classes"]}
        | {"newest_class": known.newest if said["newest_class"] is None else said["newest_class"]}
        | shared
        for (row, source), said in changes.items()
        if row in draws
    ]
    upsert(known.connection, machine_labels, new)
