"""What a fit may know, read at one moment. Test labels are not in it."""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from fewlabel_store.database.connections import facts
from fewlabel_store.database.schema import ANSWERED, RESERVED, items, labels
from fewlabel_store.items.catalog import select_rows
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.project import Project

SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class Labeled:
    """Items' rows and their positions in the class list, in the order they were labeled."""

    rows: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, keep: np.ndarray) -> "Labeled":
        return Labeled(self.rows[keep], self.classes[keep])


@dataclass(frozen=True)
class Snapshot:
    """`sample` is a uniform sample of the pool, plus all of it that is answered or captured."""

    revision: int
    recalled: int
    classes: list[str]
    descriptions: list[str | None]
    training: Labeled
    selections: list[str]  # How each training label's item was chosen.
    validation: Labeled
    none_of_these: np.ndarray
    sample: np.ndarray
    reserved: np.ndarray
    captured: np.ndarray


def snapshot(project: Project) -> Snapshot:
    answers = (
        sa.select(*items.c["row", "class_id", "split", "reached"], labels.c.selection)
        .join_from(items, labels, items.c.label_id == labels.c.id)
        .where(ANSWERED)
        .order_by(items.c.label_id)
    )
    rows = sa.select(items.c.row)
    with project.database.read() as connection:
        known = ClassList(connection)
        found = [each for each in connection.execute(answers) if each.split != "test"]
        in_pool = [each for each in found if each.split == "pool"]
        # The sample grows in steps, so that a new label rarely changes which items are in it.
        size = SAMPLE_SIZE + len(in_pool) // 1000 * 1000
        drawn = rows.where(items.c.split == "pool").order_by(items.c.draw).limit(size)
        captured = sa.select(items.c.row, items.c.split).where(items.c.captured == sa.true())
        from_traffic = [each.row for each in connection.execute(captured) if each.split == "pool"]
        more = from_traffic + [each.row for each in in_pool]
        sample = np.union1d(select_rows(connection, drawn), np.array(more, np.int64))
        reserved = select_rows(connection, rows.where(items.c.split.in_(RESERVED)))
        counters = facts(connection)

    # A class that only test labels mention is left out, and the order owes nothing to them.
    used = {each.class_id for each in found}
    classes = [row for row in known.live.values() if row.declared or row.id in used]
    classes.sort(key=lambda row: row.key)
    position = {row.id: index for index, row in enumerate(classes)}

    def labeled(chosen: list[sa.Row]) -> Labeled:
        pairs = [(each.row, position[each.class_id]) for each in chosen if each.class_id]
        return Labeled(*np.array(pairs, np.int64).reshape(-1, 2).T)

    return Snapshot(
        revision=counters.revision,
        recalled=counters.recalled,
        classes=[row.name for row in classes],
        descriptions=[row.description for row in classes],
        training=labeled(in_pool),
        selections=[each.selection for each in in_pool if each.class_id],
        validation=labeled([each for each in found if each.split == "validation" and each.reached]),
        none_of_these=np.array([each.row for each in in_pool if not each.class_id], np.int64),
        sample=sample,
        reserved=reserved,
        captured=np.array(from_traffic, np.int64),
    )


def test_labels(project: Project) -> dict[int, str]:
    """The audited test labels by row. Only `evaluate --final` reads them."""
    query = sa.select(items.c.row, items.c.class_id).where(items.c.split == "test", items.c.reached)
    with project.database.read() as connection:
        known = ClassList(connection)
        return {row: known.live[key].name for row, key in connection.execute(query) if key}
