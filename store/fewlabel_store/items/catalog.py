"""Reading items. Users know them by `id`; vectors and labels refer to their permanent `row`."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import numpy as np
import sqlalchemy as sa

from fewlabel_models.answers import Answer
from fewlabel_models.errors import NotFound
from fewlabel_models.modalities.inputs import Input, Kind, modality_of
from fewlabel_models.modalities.markup import visible_text
from fewlabel_store.database.connections import where_in
from fewlabel_store.database.schema import answers, items, items_own, labels, of_item
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Item:
    """`answer` is a person's, in the task that the item was read for."""

    row: int
    id: str
    split: str
    text: str | None
    path: str | None
    metadata: dict[str, Any]
    group: str | None
    answer: Answer | None

    @property
    def shown_text(self) -> str | None:
        """As people and the model read it: without markup."""
        return self.text and visible_text(self.text)

    def view(self, kind: Kind) -> dict[str, Any]:
        """The fields of an `ItemView`."""
        content = {} if self.text is None else {"text": self.shown_text}
        if modality_of(kind).is_file:
            content = {"url": f"/items/image?{urlencode({'id': self.id})}"}
        return {"id": self.id, **content, "metadata": self.metadata}


def _described(task: Task) -> sa.Select:
    columns = items.c["row", "id", "split", "text", "path", "metadata", "group_key"]
    ruling = labels.c.id == items_own(answers.c.label_id, task.id)
    return sa.select(*columns, *labels.c["classes", "annotator", "newest_class"]).outerjoin_from(
        items, labels, ruling
    )


def _item(found: sa.Row, known: ClassList) -> Item:
    row, item_id, split, text, path, metadata, group, classes, *given = found
    answer = None if classes is None else known.answer(classes, *given)
    return Item(row, item_id, split, text, path, metadata or {}, group, answer)


def rows_by_id(
    connection: sa.Connection, ids: Sequence[str], *, pretrain_too: bool = False
) -> list[int]:
    query = sa.select(items.c.id, items.c.row, items.c.split)
    found = where_in(connection, query, items.c.id, set(ids))
    rows = {each.id: each.row for each in found if pretrain_too or each.split != "pretrain"}
    for position, item_id in enumerate(ids):
        if item_id not in rows:
            raise NotFound(
                f"No item has the id {item_id!r} (entry {position}). Nothing was changed. "
                "Use ids from /next-to-label, /search or `fewlabel export`."
            )
    return [rows[item_id] for item_id in ids]


def find_rows(project: Project, ids: Sequence[str]) -> list[int]:
    with project.database.read() as connection:
        return rows_by_id(connection, ids)


def describe(task: Task, rows: Sequence[int] | np.ndarray) -> dict[int, Item]:
    """The items at `rows`, less any that have been deleted."""
    with task.read() as connection:
        known = ClassList(connection, task)
        found = where_in(connection, _described(task), items.c.row, map(int, rows))
        return {each.row: _item(each, known) for each in found}


def pages(task: Task, size: int = 5000) -> Iterator[list[Item]]:
    """Every item but the pretrain-only ones, in the order added."""
    query = _described(task).where(items.c.split + "" != "pretrain").order_by(items.c.row)
    last = -1
    while True:  # Each page is a read of its own, since a long one may keep writers waiting.
        with task.read() as connection:
            known = ClassList(connection, task)
            found = connection.execute(query.where(items.c.row > last).limit(size))
            if not (page := [_item(each, known) for each in found]):
                return
        yield page
        last = page[-1].row


def inputs(project: Project, rows: Sequence[int] | np.ndarray) -> dict[int, Input]:
    """The content at `rows`, less any that has been deleted."""
    query = sa.select(*items.c["row", "hash", "text", "vector"])
    with project.database.read() as connection:
        found = where_in(connection, query, items.c.row, map(int, rows))
    content: dict[int, Input] = {}
    for row, digest, text, vector in found:
        if text is not None:
            content[row] = text
        elif vector is not None:
            content[row] = np.frombuffer(vector, "<f4")
        else:
            try:
                content[row] = project.image_file(digest).read_bytes()
            except FileNotFoundError:
                if describe(project.task(), [row]):  # Else it was deleted just now.
                    raise
    return content


def deleted_among(connection: sa.Connection, rows: Sequence[int]) -> np.ndarray:
    query = sa.select(items.c.row)
    left = [row for (row,) in where_in(connection, query, items.c.row, rows)]
    return np.setdiff1d(np.array(rows, np.int64), left)


def select_rows(connection: sa.Connection, query: sa.Select) -> np.ndarray:
    """Rising. They are fetched as one string, which is ten times quicker than row by row."""
    (row,) = query.subquery().c
    joined = connection.scalar(sa.select(sa.func.aggregate_strings(sa.cast(row, sa.Text), " ")))
    return np.sort(np.fromstring(joined or "", np.int64, sep=" "))


def rows_in(project: Project, splits: Sequence[str], *, start: int = 0) -> np.ndarray:
    """Rising rows of the items in `splits`, from row `start` on."""
    # An expression keeps the planner off the index of splits, which would pass every older row.
    split = items.c.split + "" if start else items.c.split
    query = sa.select(items.c.row).where(split.in_(splits), items.c.row >= start)
    with project.database.read() as connection:
        return select_rows(connection, query)


def answered_rows(
    task: Task, names: Sequence[str] | None = None, *, pool_only: bool = False
) -> np.ndarray:
    """Rising rows of the items that people answered, with one of the classes `names` if given."""
    query = sa.select(answers.c.item_row).filter_by(task_id=task.id)
    if pool_only:
        query = query.join(items, of_item(answers, task.id)).where(items.c.split == "pool")
    with task.read() as connection:
        if names is not None:
            known = ClassList(connection, task)
            given = " " + sa.type_coerce(answers.c.classes, sa.Text) + " "
            having = (given.contains(f" {known.require(name)} ") for name in names)
            query = query.where(sa.or_(sa.false(), *having))
        return select_rows(connection, query)


def id_of(project: Project, content: Input) -> str | None:
    """Of the first item that has this content."""
    query = sa.select(items.c.id).filter_by(hash=content_hash(content)).order_by(items.c.row)
    with project.database.read() as connection:
        return connection.scalar(query.where(items.c.split != "pretrain").limit(1))


def content_hash(content: Input) -> str:
    if isinstance(content, np.ndarray):
        content = content.astype("<f4").tobytes()
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:20]
