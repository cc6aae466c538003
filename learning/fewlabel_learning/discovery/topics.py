"""The groups among a project's items, and making a class of one."""

import hashlib
import json
from pathlib import Path

import numpy as np

from fewlabel_learning.discovery.words import telling_words
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.atomic import write_text
from fewlabel_models.errors import Conflict, NotFound
from fewlabel_models.geometry.groups import groups_of
from fewlabel_models.geometry.neighbours import graph
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.replies import ItemView, Topic, Topics, TopicsOf
from fewlabel_store.items import catalog
from fewlabel_store.labels import classes, machines
from fewlabel_store.labels.snapshot import Snapshot, snapshot
from fewlabel_store.labels.tasks import Task

_WORDS, _WORDS_IN_A_NAME, _EXAMPLES = 8, 3, 5
_UNSURE = 0.5
_REMEMBERED = 1000
_NOTHING: dict[TopicsOf, str] = {
    "pool": "The pool has no items to group yet.",
    "none": "Every item seems to fit some class, so there is nothing to group.",
    "traffic": "No traffic awaits a label. A server keeps some only if FEWLABEL_CAPTURE is set.",
}


def find_topics(model: Model, of: TopicsOf = "pool", count: int | None = None) -> Topics:
    """Reserved items are left out: a group would suggest their answer."""
    space, known = model.lineup.first, snapshot(model.task)
    if of == "traffic":
        space.embedded.fill(known.captured)
    transductive = model.provenance.origin.settings.transductive
    working = space.working_sets.get(known, transductive=transductive)
    pool, wanted = working.pool, _wanted(model, known, working.rows, of)
    if not wanted.any():
        raise Conflict(_NOTHING[of])
    rows, key = working.rows[wanted], (wanted.tobytes(), count)
    places = pool.remembered("topics", key, lambda: groups_of(_among(pool, wanted), count))
    items = catalog.describe(model.task, rows)
    groups = [[items[n] for n in rows[at].tolist() if n in items] for at in places]
    groups = list(filter(None, groups))
    words = telling_words([[each.shown_text or "" for each in group] for group in groups], _WORDS)
    ids = _remember(model.task, [[each.row for each in group] for group in groups])
    topics = [
        Topic(
            id=topic_id,
            name=" ".join(own[:_WORDS_IN_A_NAME]) or f"group {number}",
            size=len(group),
            words=own,
            examples=[ItemView(**each.view(model.bundle.kind)) for each in group[:_EXAMPLES]],
            members=[each.id for each in group],
        )
        for number, (topic_id, group, own) in enumerate(zip(ids, groups, words, strict=True), 1)
    ]
    return Topics(items=len(items), topics=topics)


def adopt(task: Task, topic: str, name: str, description: str | None = None) -> None:
    """Declare the class `name`, with the topic's members as hints. It may exist already."""
    if (rows := _remembered(task).get(topic)) is None:
        raise NotFound(f"There is no topic {topic!r:.40}. List the topics again.")
    classes.declare(task, [name], description)
    hint = Answer.of(name, machines.HINTS, machine=True)
    machines.record(task, [(row, hint) for row in rows])


def _among(pool: Pool, wanted: np.ndarray) -> Pool:
    if wanted.all():
        return pool
    return Pool(vectors := pool.vectors[wanted], graph(vectors, GRAPH_DEGREE), pool.base_width)


def _wanted(model: Model, known: Snapshot, rows: np.ndarray, of: TopicsOf) -> np.ndarray:
    unanswered = ~np.isin(rows, [*known.training.rows, *known.reserved])
    if of == "pool":
        return ~np.isin(rows, known.reserved)
    if of == "traffic":
        return unanswered & np.isin(rows, known.captured)
    if model.bundle.head is not None:
        unanswered &= (file := model.workspace.embedded.file).has(rows)
        found = model.bundle.classify(file.read(rows[unanswered]))
        unanswered[unanswered] = found.probabilities[:, :-1].max(axis=1) < _UNSURE
    none = np.array([not each.classes for each in known.said(known.training)], bool)
    return unanswered | np.isin(rows, known.training.rows[none])


def _remember(task: Task, groups: list[list[int]]) -> list[str]:
    """An id for each, by which `adopt` finds its members even after the pool has changed."""
    new = {hashlib.sha256(str(sorted(rows)).encode()).hexdigest()[:8]: rows for rows in groups}
    with task.project.lock("topics"):
        old = [each for each in _remembered(task).items() if each[0] not in new]
        write_text(_file(task), json.dumps(dict(old[-_REMEMBERED:]) | new))
    return list(new)


def _remembered(task: Task) -> dict[str, list[int]]:
    return json.loads(_file(task).read_bytes()) if _file(task).exists() else {}


def _file(task: Task) -> Path:
    return task.project.reports / "topics.cache"
