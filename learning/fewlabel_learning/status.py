"""A project at a glance, for `fewlabel status` and `GET /status`."""

from dataclasses import dataclass

import sqlalchemy as sa

from fewlabel_learning.versions.registry import Registry
from fewlabel_store.database.connections import facts
from fewlabel_store.database.schema import ANSWERED, RESERVED, items
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Status:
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


def status(project: Project) -> Status:
    state = Registry(project).serving()
    labeled = items.c.class_id.is_not(None)
    audited = labeled & items.c.reached
    tallies = {
        "labeled": labeled,
        "training_labels": labeled & (items.c.split == "pool"),
        "validation_labels": audited & (items.c.split == "validation"),
        "test_labels": audited & (items.c.split == "test"),
        "none_of_these": ~labeled,
        "disputed": items.c.disputed,
    }
    answers = sa.select(*(sa.func.count().filter(rule).label(n) for n, rule in tallies.items()))
    by_split = sa.select(items.c.split, sa.func.count()).group_by(items.c.split)
    with project.database.read() as connection:
        current = facts(connection)
        sizes = dict(connection.execute(by_split).all())
        pretrain_only = sizes.pop("pretrain", 0)
        return Status(
            kind=current.kind,
            classes=[row.name for row in ClassList(connection).live.values()],
            model_version=state.current,
            items=sum(sizes.values()),
            reserved=sum(sizes.get(split, 0) for split in RESERVED),
            pretrain_only=pretrain_only,
            refit_pending=state.current is not None and state.revision != current.revision,
            rollback_held=state.held,
            **connection.execute(answers.where(ANSWERED)).one()._asdict(),
        )
