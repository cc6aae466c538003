"""What someone said of an item. Where nobody has said anything, there is no `Answer`."""

from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

FIRST_TASK = "label"

TaskKind = Literal["class", "tags"]

Label: TypeAlias = str | list[str] | None
"""An answer as JSON carries it: a class, None for "none of these", or a list of tags."""


@dataclass(frozen=True, slots=True)
class Answer:
    """An empty set of `classes` means "none of these", or no tag.

    `unasked` holds the tags that it says nothing of, as they were added later.
    """

    classes: frozenset[str]
    annotator: str | None = None
    machine: bool = False
    kind: TaskKind = field(default="class", compare=False)
    unasked: frozenset[str] = frozenset()

    @classmethod
    def of(cls, label: Label, annotator: str | None = None, *, machine: bool = False) -> Self:
        if isinstance(label, list):
            return cls(frozenset(label), annotator, machine, "tags")
        return cls(frozenset(() if label is None else [label]), annotator, machine)

    @property
    def label(self) -> Label:
        """The reverse of `of`."""
        return sorted(self.classes) if self.kind == "tags" else min(self.classes, default=None)

    def __str__(self) -> str:
        return repr(", ".join(sorted(self.classes)) or "none of these")


def task_key(name: str) -> str:
    """What two spellings of a task's name share."""
    return " ".join(name.split()).casefold()
