"""The class list. A renamed or merged class leaves its old name pointing to the new one."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import sqlalchemy as sa

from fewlabel_models.errors import Conflict, InvalidInput, NotFound, TooLarge
from fewlabel_models.runtime.manifest import Manifest
from fewlabel_store.database import schema
from fewlabel_store.database.connections import ask_for_refit
from fewlabel_store.database.schema import ANSWERED, classes, items
from fewlabel_store.project import Project

MAX_CLASSES = 5000
MAX_NAME_LENGTH = 200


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


class ClassList:
    """The classes as one transaction sees them."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._load()

    def _load(self) -> None:
        rows = self._connection.execute(sa.select(classes).order_by(classes.c.id)).all()
        self._successor = {row.id: row.merged_into or row.id for row in rows}
        self._by_key = {row.key: row.id for row in rows}
        self.live = {row.id: row for row in rows if row.merged_into is None}

    def current(self, class_id: int | None) -> int | None:
        """The class that `class_id` has become."""
        return None if class_id is None else self._successor[class_id]

    def name(self, class_id: int | None) -> str | None:
        return None if class_id is None else self.live[self._successor[class_id]].name

    def find(self, name: str) -> int | None:
        return self.current(self._by_key.get(_key(name)))

    def require(self, name: str) -> int:
        class_id = self.find(name)
        if class_id is None:
            raise NotFound(f"There is no class named {name!r}. See `fewlabel classes list`.")
        return class_id

    def require_source(self, name: str, target: int | None) -> int:
        """The class to rename or merge. An old name is refused unless the change is a repeat."""
        class_id = self.require(name)
        if self.owner(name) is None and class_id != target:
            raise Conflict(f"{name!r} has become {self.name(class_id)!r}. Use that name.")
        return class_id

    def ensure(self, name: str) -> int:
        return self.find(name) or self.create(name)

    def create(self, name: str) -> int:
        """A new class, which takes the name over from any merged class that had it."""
        if len(self.live) >= MAX_CLASSES:
            raise TooLarge(
                f"{name!r} would be class {MAX_CLASSES + 1}; the limit is {MAX_CLASSES}. "
                "Check that the label column is the right one."
            )
        key = _key(name)
        self._connection.execute(sa.update(classes).where(classes.c.key == key).values(key=None))
        since = sa.select(schema.project.c.revision).scalar_subquery()
        new = sa.insert(classes).values(key=key, name=tidy(name), declared=False, since=since)
        row = self._connection.execute(new.returning(classes)).one()
        self.live[row.id], self._by_key[key], self._successor[row.id] = row, row.id, row.id
        return row.id

    def owner(self, name: str) -> int | None:
        """The class that is called `name` now, as opposed to one that once was."""
        class_id = self._by_key.get(_key(name))
        return class_id if class_id in self.live else None

    def update(self, class_id: int, **values: object) -> None:
        self._connection.execute(sa.update(classes).where(classes.c.id == class_id).values(values))

    def absorb(self, source: int, target: int) -> None:
        old, new = self.live[source], self.live[target]
        self.update(
            target,
            declared=old.declared or new.declared,
            description=new.description or old.description,
        )
        aliases = (classes.c.id == source) | (classes.c.merged_into == source)
        self._connection.execute(sa.update(classes).where(aliases).values(merged_into=target))
        labeled = ANSWERED & (items.c.class_id == source)
        self._connection.execute(sa.update(items).where(labeled).values(class_id=target))
        self._load()


@dataclass(frozen=True)
class ClassSummary:
    name: str
    description: str | None
    labeled: int


def summaries(project: Project) -> list[ClassSummary]:
    with project.database.read() as connection:
        counts = sa.select(items.c.class_id, sa.func.count()).where(ANSWERED)
        labeled = dict(connection.execute(counts.group_by(items.c.class_id)).all())
        return [
            ClassSummary(row.name, row.description, labeled.get(row.id, 0))
            for row in ClassList(connection).live.values()
        ]


def declare(project: Project, names: Iterable[str], description: str | None = None) -> None:
    with project.database.write() as connection:
        known = ClassList(connection)
        for name in names:
            row = known.live[known.owner(name) or known.create(name)]
            if not row.declared or description not in (None, row.description):
                known.update(row.id, declared=True, description=description or row.description)
                ask_for_refit(connection)


def rename(project: Project, old: str, new: str) -> None:
    with project.database.write() as connection:
        known = ClassList(connection)
        holder = known.owner(new)
        source = known.require_source(old, holder)
        if holder is None:
            known.absorb(source, known.create(new))
        elif holder == source:
            known.update(source, name=tidy(new))
        else:
            raise Conflict(f"A class named {new!r} exists. Merge {old!r} into it instead.")
        ask_for_refit(connection)


def current_names(project: Project, names: Iterable[str]) -> list[str]:
    """The class that each name leads to today. Unknown names stay. See also `model_names`."""
    with project.database.read() as connection:
        known = ClassList(connection)
    today = cache(lambda name: known.name(known.find(name)) or name)
    return [today(name) for name in names]


def model_names(project: Project, manifest: Manifest) -> list[str]:
    """What a model's classes are called today, even where a new class has taken an old name."""
    earlier = classes.c.since < manifest.provenance["revision"]
    query = sa.select(classes.c.name, classes.c.id).where(earlier).order_by(classes.c.id)
    with project.database.read() as connection:
        known = ClassList(connection)
        then = {_key(name): class_id for name, class_id in connection.execute(query)}
    return [known.name(then.get(_key(name))) or name for name in manifest.classes]


def canonical_names(names: Iterable[str], preferred: Iterable[str]) -> list[str]:
    """One spelling for each class: that of `preferred`, else the first in `names`."""
    spellings = {_key(name): name for name in preferred}
    return [spellings.setdefault(_key(name), tidy(name)) for name in names]
