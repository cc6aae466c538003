"""The class list. A renamed or merged class leaves its old name pointing to the new one."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, lru_cache

import sqlalchemy as sa

from fewlabel_models.answers import Answer, TaskKind
from fewlabel_models.errors import Conflict, InvalidInput, NotFound, TooLarge
from fewlabel_models.replies import ClassSummary
from fewlabel_models.runtime.manifest import Manifest
from fewlabel_store.database.schema import Ids, answers, classes, tasks
from fewlabel_store.labels.tasks import Task, ask_for_refit

MAX_CLASSES = 1000
MAX_NAME_LENGTH = 200


@lru_cache(maxsize=MAX_CLASSES)  # An import asks several times for each label.
def tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not name:
        raise InvalidInput("A class name is empty. Give it at least one character.")
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInput(
            f"A class name has {len(name)} characters; the limit is {MAX_NAME_LENGTH}. "
            "Check that the label column is the right one."
        )
    return name


def _key(name: str) -> str:
    return tidy(name).casefold()


class UnknownClass(InvalidInput):
    code = "unknown_class"


class ClassList:
    """A task's classes as one transaction sees them."""

    def __init__(self, connection: sa.Connection, task: Task) -> None:
        self.connection, self.task = connection, task
        own = task.facts(connection)
        self.kind: TaskKind = own.kind
        self.locked: bool = own.locked
        self._load()

    def _load(self) -> None:
        query = sa.select(classes).filter_by(task_id=self.task.id).order_by(classes.c.id)
        rows = self.connection.execute(query).all()
        self.newest = rows[-1].id if rows else 0
        rows = [row for row in rows if not row.deleted]
        self._successor = {row.id: row.merged_into or row.id for row in rows}
        self._by_key = {row.key: row.id for row in rows}
        self.live = {row.id: row for row in rows if row.merged_into is None}
        # A renamed or merged class is as old as the oldest of its names.
        self.born = {self._successor[row.id]: row.id for row in reversed(rows)}

    def current(self, ids: Iterable[int]) -> Ids:
        """The classes that `ids` have become. Deleted ones are left out."""
        return tuple(sorted({self._successor[each] for each in ids if each in self._successor}))

    def name(self, class_id: int | None) -> str | None:
        return self.live[self._successor[class_id]].name if class_id in self._successor else None

    def answer(
        self,
        ids: Ids,
        annotator: str | None = None,
        newest: int | None = None,
        *,
        machine: bool = False,
    ) -> Answer:
        """`newest` is the newest class that there was when the answer was given."""
        given, unasked = self.current(ids), self.unasked(newest)
        names = (frozenset(self.live[n].name for n in each) for each in (given, unasked - {*given}))
        return Answer(next(names), annotator, machine, kind=self.kind, unasked=next(names))

    def unasked(self, newest: int | None) -> set[int]:
        """The tags that came after `newest`. One class rules out the others whenever they came."""
        if self.kind != "tags" or newest is None or newest >= self.newest:
            return set()
        return {each for each, born in self.born.items() if born > newest}

    def newest_for(self, answer: Answer) -> int | None:
        """The reverse of `unasked`, as far as it has one."""
        found = [self.born[each] for name in answer.unasked if (each := self.find(name))]
        return min(found) - 1 if found else None

    def find(self, name: str) -> int | None:
        return self._successor.get(self._by_key.get(_key(name)))

    def find_all(self, answer: Answer) -> Ids | None:
        """None unless every one of its classes is known."""
        found = [each for name in answer.classes if (each := self.find(name))]
        return self.current(found) if len(found) == len(answer.classes) else None

    def require(self, name: str) -> int:
        class_id = self.find(name)
        if class_id is None:
            raise NotFound(f"{self._lacks(name)} See `fewlabel classes list`.")
        return class_id

    def _lacks(self, name: str) -> str:
        names = {row.key: row.name for row in self.live.values()}
        nearest = get_close_matches(_key(name), names, 1, cutoff=0.3)
        return f"There is no class named {name!r}." + "".join(
            f" The nearest is {names[key]!r}." for key in nearest
        )

    def require_source(self, name: str, target: int | None) -> int:
        """The class to rename or merge. An old name is refused unless the change is a repeat."""
        class_id = self.require(name)
        if self.owner(name) is None and class_id != target:
            raise Conflict(f"{name!r} has become {self.name(class_id)!r}. Use that name.")
        return class_id

    def ensure(self, answer: Answer) -> Ids:
        """The answer's classes. A person's new name makes a class, unless the list is locked."""
        if self.kind == "class" and len(answer.classes) > 1:
            task = self.task.facts(self.connection).name
            raise InvalidInput(
                f"Got several values, {answer}, but the task {task!r} takes one class. Give one, "
                "or use a task made by `fewlabel tasks add NAME --multi-label`."
            )
        for name in sorted(answer.classes) if answer.machine or self.locked else ():
            if not self.find(name):
                why = "A machine's label" if answer.machine else "The list is locked, so a label"
                raise UnknownClass(f"{self._lacks(name)} {why} makes no class.")
        return self.current([self.find(n) or self.create(n) for n in sorted(answer.classes)])

    def create(self, name: str) -> int:
        """A new class, which takes the name over from any merged class that had it."""
        if len(self.live) >= MAX_CLASSES:
            raise TooLarge(
                f"{name!r} would be class {MAX_CLASSES + 1}; the limit is {MAX_CLASSES}. "
                "Check that the label column is the right one."
            )
        key = {"task_id": self.task.id, "key": _key(name)}
        self.connection.execute(sa.update(classes).filter_by(**key).values(key=None))
        since = self.task.facts(self.connection).revision
        new = sa.insert(classes).values(**key, name=tidy(name), declared=False, since=since)
        row = self.connection.execute(new.returning(classes)).one()
        self.live[row.id], self._by_key[row.key], self._successor[row.id] = row, row.id, row.id
        self.born[row.id] = self.newest = row.id
        return row.id

    def owner(self, name: str) -> int | None:
        """The class that is called `name` now, as opposed to one that once was."""
        class_id = self._by_key.get(_key(name))
        return class_id if class_id in self.live else None

    def update(self, class_id: int, **values: object) -> None:
        self.connection.execute(sa.update(classes).where(classes.c.id == class_id).values(values))

    def absorb(self, source: int, target: int) -> None:
        old, new = self.live[source], self.live[target]
        self.update(
            target,
            declared=old.declared or new.declared,
            description=new.description or old.description,
        )
        aliases = (classes.c.id == source) | (classes.c.merged_into == source)
        self.connection.execute(sa.update(classes).where(aliases).values(merged_into=target))
        self._load()
        for ids in self.tally():
            if source in ids:
                labeled = sa.update(answers).filter_by(task_id=self.task.id, classes=ids)
                self.connection.execute(labeled.values(classes=self.current(ids)))

    def delete(self, class_id: int) -> None:
        aliases = (classes.c.id == class_id) | (classes.c.merged_into == class_id)
        self.connection.execute(sa.update(classes).where(aliases).values(deleted=True, key=None))
        self._load()

    def tally(self) -> dict[Ids, int]:
        """How many items have each answer."""
        query = sa.select(answers.c.classes, sa.func.count()).filter_by(task_id=self.task.id)
        return dict(self.connection.execute(query.group_by(answers.c.classes)).all())


def summaries(task: Task) -> list[ClassSummary]:
    labeled: Counter[int] = Counter()
    with task.read() as connection:
        known = ClassList(connection, task)
        for ids, count in known.tally().items():
            labeled.update(dict.fromkeys(ids, count))
    return [
        ClassSummary(name=row.name, description=row.description, labeled=labeled[row.id])
        for row in known.live.values()
    ]


def declare(task: Task, names: Iterable[str], description: str | None = None) -> None:
    """An empty `description` clears the one that the class had."""
    with task.write() as connection:
        known = ClassList(connection, task)
        for name in names:
            row = known.live[known.owner(name) or known.create(name)]
            new = row.description if description is None else description.strip() or None
            if not row.declared or new != row.description:
                known.update(row.id, declared=True, description=new)
                ask_for_refit(connection, task.id)


def describe(task: Task, name: str, description: str) -> None:
    with task.write() as connection:
        known = ClassList(connection, task)
        known.update(known.require(name), declared=True, description=description.strip() or None)
        ask_for_refit(connection, task.id)


def introduce(task: Task, names: Iterable[str]) -> None:
    """Make a file's tags before its answers, so that each answer speaks of them all."""
    with task.write() as connection:
        known = ClassList(connection, task)
        for name in () if known.locked else names:
            with suppress(InvalidInput):  # Its row is rejected in its turn.
                _ = known.find(name) or known.create(name)


def lock(task: Task, locked: bool) -> None:
    """While the list is locked, a class is made only by declaring it."""
    with task.write() as connection:
        connection.execute(sa.update(tasks).filter_by(id=task.id).values(locked=locked))


def rename(task: Task, old: str, new: str) -> None:
    with task.write() as connection:
        known = ClassList(connection, task)
        holder = known.owner(new)
        source = known.require_source(old, holder)
        if holder is None:
            known.absorb(source, known.create(new))
        elif holder == source:
            known.update(source, name=tidy(new))
        else:
            raise Conflict(f"A class named {new!r} exists. Merge {old!r} into it instead.")
        ask_for_refit(connection, task.id)


def current_names(task: Task, names: Iterable[str]) -> list[str]:
    """The class that each name leads to today. Unknown names stay. See also `model_names`."""
    with task.read() as connection:
        known = ClassList(connection, task)
    today = cache(lambda name: known.name(known.find(name)) or name)
    return [today(name) for name in names]


def model_names(task: Task, manifest: Manifest) -> list[str]:
    """What a model's classes are called today, even where a new class has taken an old name."""
    earlier = (classes.c.task_id == task.id) & (classes.c.since < manifest.provenance["revision"])
    query = sa.select(classes.c.name, classes.c.id).where(earlier).order_by(classes.c.id)
    with task.read() as connection:
        known = ClassList(connection, task)
        then = {_key(name): class_id for name, class_id in connection.execute(query)}
    return [known.name(then.get(_key(name))) or name for name in manifest.classes]


def deleted_since(task: Task, manifest: Manifest) -> list[str]:
    """The model's classes that are no longer in the list."""
    names = model_names(task, manifest)
    with task.read() as connection:
        known = ClassList(connection, task)
    return [name for name in names if known.find(name) is None]


def canonical_names(names: Iterable[str], preferred: Iterable[str]) -> list[str]:
    """One spelling for each class: that of `preferred`, else the first in `names`."""
    spellings = {_key(name): name for name in preferred}
    return [spellings.setdefault(_key(name), tidy(name)) for name in names]
