"""Reading items. Users know them by `id`; vectors and labels refer to their permanent `row`."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import numpy as np
import orjson
import sqlalchemy as sa

from fewlabel_models.answers import Answer
from fewlabel_models.errors import InvalidInput, NotFound
from fewlabel_models.modalities.inputs import Input, Kind, modality_of
from fewlabel_models.modalities.markup import visible_text
from fewlabel_store.database.connections import is_postgres, where_in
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
    with task.read() as connection:
        known = ClassList(connection, task)
        query = _described(task).where(items.c.split != "pretrain").order_by(items.c.row)
        for page in connection.execute(query.execution_options(yield_per=size)).partitions():
            yield [_item(each, known) for each in page]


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


def matching_rows(
    task: Task, label: str | None, metadata: Mapping[str, str | int | float | bool]
) -> np.ndarray:
    """Rows of the items that people gave `label` and whose columns equal `metadata`."""
    with task.read() as connection:
        query = sa.select(items.c.row).where(
            *(_column_equals(connection, name, value) for name, value in metadata.items())
        )
        if label is not None:
            wanted = f" {ClassList(connection, task).require(label)} "
            given = " " + sa.type_coerce(answers.c.classes, sa.Text) + " "
            query = query.join(answers, of_item(answers, task.id)).where(given.contains(wanted))
        return select_rows(connection, query)


def _column_equals(
    connection: sa.Connection, name: str, value: str | int | float | bool
) -> sa.ColumnElement[bool]:
    if '"' in name or "\\" in name:
        raise InvalidInput(f"Cannot filter on {name!r}: its name has a quote or backslash.")
    # A CSV keeps every value as text, while JSON keeps numbers, and SQLite reads true as 1.
    cell = items.c.metadata[name]
    text, number = cell.as_string(), cell.as_float()
    if is_postgres(connection):  # It refuses to read other values as numbers.
        kind, bit = sa.func.json_typeof(cell), sa.cast(cell.as_boolean(), sa.Integer)
        text = sa.case({"boolean": sa.cast(bit, sa.Text)}, value=kind, else_=text)
        number = sa.case({"number": number, "boolean": bit}, value=kind)
    same: sa.ColumnElement[bool] = sa.cast(text, sa.Text).in_(
        [str(value), orjson.dumps(value).decode()]
    )
    with suppress(ValueError):
        same |= number == float(value)
    return same


def content_hash(content: Input) -> str:
    if isinstance(content, np.ndarray):
        content = content.astype("<f4").tobytes()
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:20]
