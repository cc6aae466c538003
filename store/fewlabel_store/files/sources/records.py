"""What every reader yields, whatever the file's format."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from fewlabel_models.answers import Answer, TaskKind
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input, Kind, checked_text

Scalar: TypeAlias = str | int | float | bool | None


class Placement(BaseModel, frozen=True):
    """Where an item stood in the project that exported it. The fields are the export's columns."""

    split: Literal["pool", "validation", "test"] = "pool"
    blind: bool = False
    """Whether its answer was given in an audit or a declared sample."""
    audit_chance: float | None = Field(None, ge=0, le=1)
    """None until the audit reaches it, and then 1 in a declared sample."""
    draw: float | None = Field(None, ge=0, lt=1)
    reserve_share: float | None = Field(None, gt=0, le=1)
    """The reserve's cut. This and `draw` are None in the pool and in a declared sample."""


@dataclass(slots=True)
class Record:
    where: str
    """"row 12", as a spreadsheet numbers it, or a path relative to the folder read."""
    input: Input
    id: str | None = None
    answer: Answer | None = None
    group: str | None = None
    metadata: dict[str, Scalar] = field(default_factory=dict)
    path: str | None = None
    placement: Placement | None = None
    labeled_elsewhere: bool = False
    """Whether another task's column, or feedback, labels it."""
    note: str | None = None
    """What the user should know of how it was read."""
    cells: dict[str, Scalar] = field(default_factory=dict, compare=False)
    """Those of its row that the fields above do not hold as they were written."""


@dataclass(slots=True)
class Rejected:
    where: str
    reason: str


class ReadOptions(BaseModel, frozen=True, extra="forbid"):
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    label_separator: str | None = Field(None, min_length=1)
    tag_columns: tuple[str, ...] = ()
    blank_is_none: bool = False
    """Whether a row with no tag has been answered so, and is not just unlabeled."""
    task_kind: TaskKind | None = None
    """Of the task that the labels are for, once that is settled."""
    other_labels: tuple[str, ...] = ()
    """Label columns that other tasks take. They must not become metadata, which people see."""
    exported_task: str | None = None
    """Which of an export's further tasks to read."""
    machine: str | None = Field(None, min_length=1, max_length=200)
    """The name of the machine that gave the labels, if no person did."""
    id_column: str | None = None
    group_column: str | None = None
    image_column: str | None = None
    encoding: str | None = None
    numeric: bool = False
    vector_columns: tuple[str, ...] = ()
    """An earlier source's `vector_columns`, so that a file in another order is matched by name."""
    kind: Kind | None = None
    """The project's or the model's, when known."""
    exclude: tuple[Path, ...] = ()
    """Folders to leave out of an image folder, such as the project's own."""
    within: Path | None = None
    """The folder that every listed path must lie in, for a file that a stranger may have made."""
    labels: bool = True
    """False reads inputs alone: folders name no classes, and a label column is metadata."""


@dataclass(frozen=True)
class Source:
    """A file or folder, checked as a whole. Each iteration reads it afresh, in the same order."""

    kind: Kind
    read: Callable[[], Iterator[Record | Rejected]]
    total: int | None = None
    skipped: list[str] = field(default_factory=list)
    """Paths in an image folder that were not read."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user on choices made while reading."""
    vector_columns: tuple[str, ...] = ()
    """The numeric columns that make up each vector, in order."""
    columns: tuple[str, ...] = ()
    roles: dict[str, str | None] = field(default_factory=dict)
    """The user's own columns in order, each with the column of an export that has its values."""
    cells: Callable[[], Iterator[dict[str, Any]]] | None = None
    """A table's rows as written, one for each entry of `read`; empty where none can be parsed."""
    tags: Callable[[], list[str]] | None = None
    """If the labels are tags, this lists them all, the oldest first."""
    classes: Callable[[], list[str]] | None = None
    """Those to make before any label is stored: people's tags, or all that an export has."""
    exported_tasks: tuple[str, ...] = ()
    """The further tasks of an export that holds several."""

    def __iter__(self) -> Iterator[Record | Rejected]:
        return self.read()


def label_text(value: object) -> str | None:
    """The one rule from a cell or JSON value to a label or an id.

    The numbers 1 and 1.0 and the string "1" are all "1". Strings lose their outer spaces and get
    one spelling of each accent; "007" and "None" stay as they are. Blank, null and NaN are None.
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", checked_text(value)).strip() or None
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple | dict):
        raise InvalidInput(
            "Got several values in one cell. Give one, or add the file to a task made by "
            "`fewlabel tasks add NAME --multi-label`."
        )
    if isinstance(value, float | Decimal):
        if math.isnan(value):
            return None
        if isinstance(value, float) and 2**53 <= abs(value) < math.inf:
            raise InvalidInput(f"The number {value:g} is too long to be exact. Give it as text.")
        if math.isfinite(value) and value == int(value):
            return str(int(value))
    return str(value)
