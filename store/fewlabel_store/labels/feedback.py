"""What an app's users said of a prediction.

People mostly report mistakes, so feedback is no sample of anything, and never an audit answer.
"""

import sqlalchemy as sa

from fewlabel_models.answers import Answer
from fewlabel_store.database.schema import RESERVED, items, labels
from fewlabel_store.labels import opinions
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.opinions import FEEDBACK
from fewlabel_store.labels.tasks import Task


def record(
    task: Task, row: int, answer: Answer, model_version: str | None, request_id: str | None
) -> tuple[bool, bool]:
    """Whether it is news, and whether it can train: on a reserved item it is only kept."""
    who = answer.annotator or FEEDBACK
    with task.write() as connection:
        known = ClassList(connection, task)
        split = connection.scalar(sa.select(items.c.split).filter_by(row=row))
        trains, query = split not in RESERVED, sa.select(labels).order_by(labels.c.id)
        earlier = connection.execute(query.filter_by(item_row=row, task_id=task.id)).all()
        earlier = [each for each in earlier if each.selection == FEEDBACK]
        if split is None or (request_id and request_id in {each.request_id for each in earlier}):
            return False, trains
        classes, last = known.ensure(answer), earlier[-1] if earlier else None
        same = last and last.action != "undo" and known.current(last.classes) == classes
        if same and not request_id:
            return False, trains
        said = {"classes": classes, "model_version": model_version, "request_id": request_id}
        action = "label" if trains else "aside"
        opinions.append(known, [opinions.event(row, action, who, FEEDBACK, **said)])
    return not same, trains
