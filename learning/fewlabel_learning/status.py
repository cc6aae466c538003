"""A project at a glance, for `fewlabel status` and `GET /status`."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import sqlalchemy as sa

from fewlabel_learning.evaluation.shared_results import shared
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.errors import FewlabelError
from fewlabel_models.replies import Promise, Status
from fewlabel_store.database.connections import facts
from fewlabel_store.database.schema import RESERVED, answers, audits, items, of_item
from fewlabel_store.labels import machines
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.tasks import Task

if TYPE_CHECKING:
    from fewlabel_learning.versions.served import Model


def status(task: Task, served: "Callable[[], Model] | None" = None) -> Status:
    """`served` gives the served model, if the caller holds it. It is seldom needed."""
    found = counts(task)
    if found.model_version is None:
        return found
    found = found.model_copy(update={"encoder": Registry(task.project, task).choice()})

    def check() -> Promise | None:
        from fewlabel_learning.evaluation.audit_results import validation_promise
        from fewlabel_learning.versions.served import ServedModel
        from fewlabel_store.labels.snapshot import snapshot

        model = served() if served else ServedModel(task.project, task).current()
        return validation_promise(model, snapshot(task))

    def stamp() -> str:
        return f"{Registry(task.project, task).serving().current} {task.latest_change}"

    with suppress(FewlabelError):  # A damaged model must not hide the rest.
        promise = shared(task, "promise", Promise | None, stamp, check)
        return found.model_copy(update={"promise": promise})
    return found


def counts(task: Task) -> Status:
    """All but the promise."""
    state = Registry(task.project, task).serving()
    audited = sa.exists().where(of_item(audits, task.id))
    tallies = {
        "labeled": sa.true(),
        "training_labels": items.c.split == "pool",
        "validation_labels": (items.c.split == "validation") & audited,
        "test_labels": (items.c.split == "test") & audited,
        "none_of_these": answers.c.classes == sa.literal((), answers.c.classes.type),
        "disputed": answers.c.disputed,
    }
    query = sa.select(*(sa.func.count().filter(rule).label(n) for n, rule in tallies.items()))
    query = query.join_from(answers, items, of_item(answers, task.id))
    by_split = sa.select(items.c.split, sa.func.count()).group_by(items.c.split)
    with task.read() as connection:
        current, own = facts(connection), task.facts(connection)
        changed = state.revision != own.revision
        changed |= current.admitted_row < current.arrived_row
        sizes = dict(connection.execute(by_split).all())
        pretrain_only = sizes.pop("pretrain", 0)
        return Status(
            kind=current.kind,
            classes=[row.name for row in ClassList(connection, task).live.values()],
            task=own.name,
            task_kind=own.kind,
            model_version=state.current,
            items=sum(sizes.values()),
            reserved=sum(sizes.get(split, 0) for split in RESERVED),
            pretrain_only=pretrain_only,
            refit_pending=state.current is not None and changed,
            machine_labels=sum(machines.counts(connection, task).values()),
            classes_locked=own.locked,
            rollback_held=state.held,
            turned_down=None if state.promoted else state.reason or None,
            **connection.execute(query).one()._asdict(),
        )
