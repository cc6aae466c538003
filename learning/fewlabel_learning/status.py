"""A project at a glance, for `fewlabel status` and `GET /status`."""

from dataclasses import dataclass

import sqlalchemy as sa

from fewlabel_learning.versions.registry import Registry
from fewlabel_store.database.connections import facts
from fewlabel_store.database.schema import RESERVED, answers, audits, items, of_item
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.tasks import Task


@dataclass(frozen=True)
class Status:
    """Each count of labels includes the answers "none of these"."""

    kind: str | None
    classes: list[str]
    model_version: str | None
    items: int = 0
    labeled: int = 0
    training_labels: int = 0
    validation_labels: int = 0
    test_labels: int = 0
    none_of_these: int = 0
    disputed: int = 0
    reserved: int = 0
    pretrain_only: int = 0
    refit_pending: bool = False
    rollback_held: bool = False


def status(task: Task) -> Status:
    state = Registry(task.project).serving()
    audited = sa.exists().where(of_item(audits, task.id))
    tallies = {
        "labeled": sa.true(),
        "training_labels": items.c.split == "pool",
        "validation_labels": (items.c.split == "validation") & audited,
        "test_labels": (items.c.split == "test") & audited,
        "none_of_these": answers.c.classes == sa.literal((), answers.c.classes.type),
        "disputed": answers.c.disputed,
    }
    counts = sa.select(*(sa.func.count().filter(rule).label(n) for n, rule in tallies.items()))
    counts = counts.join_from(answers, items, of_item(answers, task.id))
    by_split = sa.select(items.c.split, sa.func.count()).group_by(items.c.split)
    with task.read() as connection:
        current = facts(connection)
        changed = state.revision != task.facts(connection).revision
        changed |= current.admitted_row < current.arrived_row
        sizes = dict(connection.execute(by_split).all())
        pretrain_only = sizes.pop("pretrain", 0)
        return Status(
            kind=current.kind,
            classes=[row.name for row in ClassList(connection, task).live.values()],
            model_version=state.current,
            items=sum(sizes.values()),
            reserved=sum(sizes.get(split, 0) for split in RESERVED),
            pretrain_only=pretrain_only,
            refit_pending=state.current is not None and changed,
            rollback_held=state.held,
            **connection.execute(counts).one()._asdict(),
        )
