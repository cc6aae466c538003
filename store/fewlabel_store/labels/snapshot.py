"""What a fit may know, read at one moment. Test labels are not in it."""

from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from typing import Self

import numpy as np
import sqlalchemy as sa

from fewlabel_models.answers import Answer, TaskKind
from fewlabel_store.database.connections import facts, where_in
from fewlabel_store.database.schema import answers, items, labels, of_item
from fewlabel_store.items.catalog import select_rows
from fewlabel_store.labels import audit, machines
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.opinions import in_force
from fewlabel_store.labels.tasks import Task

SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class Labeled:
    """Items' rows and their positions in the class list, in the order they were labeled.

    The position after the last class is "none of these". For tags, `classes` is (n, tags): 1 for
    given, 0 for withheld, and -1 for a tag that was added after the answer.
    """

    rows: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(*(each[keep] for each in vars(self).values()))


@dataclass(frozen=True)
class Audited(Labeled):
    chances: np.ndarray  # Each item's of being audited. NaN in a declared sample.


@dataclass(frozen=True)
class Snapshot:
    """`sample` is a uniform sample of the pool, plus all of it that is labeled or captured."""

    kind: TaskKind
    revision: int
    target_precision: float
    recalled: int
    classes: list[str]
    descriptions: list[str | None]
    training: Labeled
    selections: list[str]  # How each training label's item was chosen.
    validation: Audited
    skipped: np.ndarray  # Validation items that the audit reached, and got only skips for.
    sample: np.ndarray
    reserved: np.ndarray
    captured: np.ndarray
    machines: dict[str, Labeled] = field(default_factory=dict)  # By source. None of a test item.

    @property
    def none(self) -> int:
        return len(self.classes)

    @property
    def has_labels(self) -> bool:
        return bool(len(self.training) or len(self.validation) or self.machines)

    @property
    def answers(self) -> list[str | None]:
        """What each position stands for."""
        return [*self.classes, None]

    def said(self, labeled: Labeled) -> list[Answer]:
        if self.kind == "class":
            return [Answer.of(name) for name in map(self.answers.__getitem__, labeled.classes)]
        given, unasked = (
            [frozenset(compress(self.classes, row)) for row in marks]
            for marks in (labeled.classes > 0, labeled.classes < 0)
        )
        return [Answer(a, kind="tags", unasked=b) for a, b in zip(given, unasked, strict=True)]

    def tally(self, labeled: Labeled) -> np.ndarray:
        """How many of these items have each of `answers`."""
        if self.kind == "class":
            return np.bincount(labeled.classes, minlength=self.none + 1)
        return np.r_[(labeled.classes > 0).sum(axis=0), (labeled.classes < 1).all(axis=1).sum()]


@dataclass(frozen=True)
class FinalLabels:
    """The audited test answers and their chances by row, and `skipped`, as in `Snapshot`."""

    answers: dict[int, Answer]
    chances: dict[int, float]
    skipped: np.ndarray


def snapshot(task: Task) -> Snapshot:
    rows = sa.select(items.c.row)
    with task.read() as connection:
        known = ClassList(connection, task)
        found = [each for each in connection.execute(_answered(task)) if each.split != "test"]
        in_pool = [each for each in found if each.split == "pool"]
        # The sample grows in steps, so that a new label rarely changes which items are in it.
        size = SAMPLE_SIZE + len(in_pool) // 1000 * 1000
        drawn = rows.where(items.c.split == "pool").order_by(items.c.draw).limit(size)
        captured = sa.select(items.c.row, items.c.split).where(items.c.captured == sa.true())
        from_traffic = [each.row for each in connection.execute(captured) if each.split == "pool"]
        by_source = {
            source: [each for each in said if each.split != "test"]
            for source, said in machines.sampled(connection, task).items()
        }
        guessed = [each for said in by_source.values() for each in said]
        more = from_traffic + [each.row for each in in_pool + guessed if each.split == "pool"]
        sample = np.union1d(select_rows(connection, drawn), np.array(more, np.int64))
        reserved = audit.reserved(connection, task.id)
        chances, skipped = _audit_of(connection, task, reserved, "validation")
        own, recalled = task.facts(connection), facts(connection).recalled

    # A class that only test labels mention is left out, and the order owes nothing to them.
    current = cache(known.current)
    used = {class_id for each in found + guessed for class_id in current(each.classes)}
    classes = [row for row in known.live.values() if row.declared or row.id in used]
    classes.sort(key=lambda row: row.key)
    position = {row.id: index for index, row in enumerate(classes)}

    def columns(chosen: list[sa.Row]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([each.row for each in chosen], np.int64)
        if own.kind == "class":
            places = [
                position[current(each.classes)[0]] if each.classes else len(classes)
                for each in chosen
            ]
            return rows, np.array(places, np.int64)
        newest = np.array([each.newest_class for each in chosen], np.int64)
        matrix = -np.less.outer(newest, [known.born[row.id] for row in classes]).astype(np.int8)
        for at, each in enumerate(chosen):
            matrix[at, [position[class_id] for class_id in current(each.classes)]] = 1
        return rows, matrix

    from_machines = {source: Labeled(*columns(said)) for source, said in by_source.items() if said}
    if own.kind == "tags" and (hints := from_machines.get(machines.HINTS)):
        hints.classes[hints.classes == 0] = -1
    audited, positions = columns([each for each in found if each.row in chances])
    return Snapshot(
        kind=own.kind,
        revision=own.revision,
        target_precision=own.target_precision,
        recalled=recalled,
        classes=[row.name for row in classes],
        descriptions=[row.description for row in classes],
        training=Labeled(*columns(in_pool)),
        selections=[each.selection for each in in_pool],
        validation=Audited(audited, positions, np.array([chances[row] for row in audited], float)),
        skipped=skipped,
        sample=sample,
        reserved=np.array(sorted(each.row for each in reserved), np.int64),
        captured=np.array(from_traffic, np.int64),
        machines=from_machines,
    )


def final_labels(task: Task) -> FinalLabels:
    """Only `evaluate --final` reads them."""
    with task.read() as connection:
        known = ClassList(connection, task)
        chances, skipped = _audit_of(connection, task, audit.reserved(connection, task.id), "test")
        found = where_in(connection, _answered(task), items.c.row, chances)
    given = {
        each.row: known.answer(each.classes, each.annotator, each.newest_class) for each in found
    }
    return FinalLabels(given, {row: chances[row] for row in given}, skipped)


def _answered(task: Task) -> sa.Select:
    return (
        sa.select(*items.c["row", "split"], answers.c.classes)
        .add_columns(*labels.c["selection", "annotator", "newest_class"])
        .join_from(answers, items, of_item(answers, task.id))
        .join(labels, answers.c.label_id == labels.c.id)
        .order_by(answers.c.label_id)
    )


def _audit_of(
    connection: sa.Connection, task: Task, reserved: list[sa.Row], half: str
) -> tuple[dict[int, float], np.ndarray]:
    """Of a half's reached items: the chances of the answered, and the rows of the skipped."""
    cut = facts(connection).reserve_cut
    reached = [each for each in reserved if each.split == half and each.reach is not None]
    waiting = [each.row for each in reached if not each.answered]
    skips = where_in(connection, in_force(task), labels.c.item_row, waiting)
    chances = {each.row: audit.chance(each, cut) for each in reached if each.answered}
    return chances, np.unique(np.array([each.item_row for each in skips], np.int64))
