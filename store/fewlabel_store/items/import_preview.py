"""How `add` would read a file, and what the file holds even if it cannot be read that way."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.markup import visible_text
from fewlabel_store.files.sources import open_table
from fewlabel_store.files.sources.records import ReadOptions, Record, Rejected
from fewlabel_store.files.sources.tables import sample
from fewlabel_store.items.file_import import readings_for

_ROWS, _COLUMNS, _CHARACTERS = 6, 200, 200


@dataclass
class Preview:
    """`rows` are a table's first as written. `items` are the first as they would be read."""

    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    kind: str | None = None
    total: int | None = None
    items: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str | None = None


def preview_path(
    folder: Path, path: Path, options: ReadOptions, task: str | None, label_columns: Sequence[str]
) -> Preview:
    found = Preview()
    with suppress(InvalidInput):  # It is no table, or the next step says what is wrong with it.
        table = open_table(path, options)
        found.columns = table.columns[:_COLUMNS]
        head = sample(table.rows())[:_ROWS]
        found.rows = [[_short(cells.get(name)) for name in found.columns] for cells in head]
    try:
        source = readings_for(folder, path, options, task, label_columns)[0].source
    except InvalidInput as error:
        found.problem = str(error)
        return found
    found.kind, found.total, found.notes = source.kind, source.total, source.notes
    found.items = list(map(_shown, islice(source, _ROWS)))
    return found


def _shown(entry: Record | Rejected) -> dict[str, str]:
    if isinstance(entry, Rejected):
        return {"where": entry.where, "input": f"Rejected. {entry.reason}", "label": ""}
    content = visible_text(entry.input) if isinstance(entry.input, str) else entry.path or ""
    label = ", ".join(sorted(entry.answer.classes)) or "None of these" if entry.answer else ""
    return {"where": entry.where, "input": _short(content), "label": label}


def _short(cell: object) -> str:
    return "" if cell is None else str(cell)[:_CHARACTERS]
