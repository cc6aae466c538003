"""What someone said of an item. Where nobody has said anything, there is no `Answer`."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Answer:
    """An empty set of `classes` means "none of these"."""

    classes: frozenset[str]
    annotator: str | None = None
    machine: bool = False

    @classmethod
    def of(cls, label: str | None, annotator: str | None = None, *, machine: bool = False) -> Self:
        """One class, or with None, none of these."""
        return cls(frozenset(() if label is None else [label]), annotator, machine)

    @property
    def label(self) -> str | None:
        """The reverse of `of`, in a task of one class."""
        (label,) = self.classes or [None]
        return label

    def __str__(self) -> str:
        return repr(", ".join(sorted(self.classes)) or "none of these")
