"""Prodigy's and doccano's exports, whose label column does not mean what it seems to."""

from dataclasses import replace

from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.files.sources.tables import Cells, Table, sample, with_cells

_VERDICTS = ("accept", "reject", "ignore")
_PRODIGYS_OWN = ("answer", "accept", "options", "config")


def from_labeling_tool(table: Table, options: ReadOptions) -> Table:
    if not options.labels or options.label_column not in (None, "label", "accept"):
        return table
    head, columns = sample(table.rows()), set(table.columns)
    if columns & {"label", "accept"} and head and all(e.get("answer") in _VERDICTS for e in head):
        table = _prodigy(table, options.label_column or "label")
    elif not {"label", "Comments"} <= columns:
        return table
    return (
        table
        if options.task_kind == "tags"
        else _single_choices(table, options.label_column or "label")
    )


def _prodigy(table: Table, label: str) -> Table:
    """A label that was rejected or ignored was only the question."""
    kept = [
        n for n in table.columns if n not in (*_PRODIGYS_OWN, "label") and not n.startswith("_")
    ]

    def accepted(cells: Cells) -> Cells:
        given = cells.get("accept", cells.get("label")) if cells.get("answer") == "accept" else None
        return {name: cells[name] for name in kept if name in cells} | {label: given}

    note = "Read as Prodigy's export: rejected and ignored answers leave an item unlabeled."
    return replace(with_cells(table, accepted), columns=[*kept, label], notes=[*table.notes, note])


def _single_choices(table: Table, label: str) -> Table:
    """Both tools write even one class as a list, and an empty list for no answer."""
    cells = (row[1].get(label) for row in table.rows() if isinstance(row, tuple))
    tags = any(isinstance(each, list) and len(each) > 1 for each in cells)

    def unwrapped(cells: Cells) -> Cells:
        if not isinstance(given := cells.get(label), list):
            return cells
        return cells | {label: (given if tags else given[0]) if given else None}

    return with_cells(table, unwrapped)
