"""From a row's label cells to its answer: one class, or tags as people keep them."""

import ast
import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from fewlabel_models.answers import Answer
from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.columns import Layout
from fewlabel_store.files.sources.records import ReadOptions, Rejected, label_text
from fewlabel_store.files.sources.tables import Cells, Table, is_blank, is_error

_WHOLE_FLOAT = re.compile(r"-?\d+\.0")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_QUOTED_LIST = re.compile(rf"\s*\[\s*(?:{_QUOTED}\s*(?:,\s*)?)*\]\s*")
_BRACKETED = re.compile(r"\s*\[([^][]*)\]\s*")
_USUAL_SEPARATORS = "|;,"
_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n"}
_ROWS_INSPECTED = 5000


class LabelCells:
    """It raises `InvalidInput` if the column and the task do not go together."""

    def __init__(self, table: Table, layout: Layout, path: Path, options: ReadOptions) -> None:
        whole = options.label_separator == "none"
        self._table, self._layout = table, layout
        self._separator = None if whole else options.label_separator
        self._blank_is_none = options.blank_is_none and not layout.exported
        self._untyped = table.delimiter is not None and not layout.exported
        cells = (row.get(str(layout.label)) for row in islice(self._rows(), _ROWS_INSPECTED))
        given = [cell for cell in cells if not is_blank(cell)] if layout.label else []
        if layout.other_labels and not any(str(self._separator) in str(cell) for cell in given):
            self._separator = None  # It was meant for another column.
        lists = [cell for cell in given if _is_list(cell)]
        if layout.exported:
            found = "unasked" in table.columns
        else:  # Label Studio writes a single choice as it is, even among multiple ones.
            mixed = bool(table.annotator_column) and options.task_kind != "class"
            found = bool(lists) and not whole and (len(lists) == len(given) or mixed)
        found |= bool(layout.tag_columns or (layout.label and self._separator))
        self.are_tags = found or (options.task_kind == "tags" and bool(layout.label))
        where = f"Column {layout.label or (layout.tag_columns or [''])[0]!r} of {path}"
        if found and options.task_kind == "class":
            shown = f" such as {reprlib.repr(lists[0])}" if lists else ""
            raise InvalidInput(
                f"{where} holds tags{shown}, but the task takes one class for each item. Name a "
                "new task with --task."
            )
        if not (found or whole or layout.exported):
            _refuse_joined([cell for cell in given if isinstance(cell, str)], where)

    def answer(self, cells: Cells, annotator: str | None) -> Answer | None:
        answer = self._said(cells, annotator)
        return replace(answer, machine=True) if answer and self._by_machine(cells) else answer

    def _by_machine(self, cells: Cells) -> bool:
        return self._layout.exported and cells.get("source") == "machine"

    def _said(self, cells: Cells, annotator: str | None) -> Answer | None:
        layout = self._layout
        if cells.get("source") == "pseudo" or not (layout.label or layout.tag_columns):
            return None
        cell = [cells.get(name) for name in layout.tag_columns] or [cells.get(str(layout.label))]
        if is_error(cell[0]) and not (layout.exported or layout.tag_columns):
            return None
        answered = layout.exported and cells.get("source") in ("human", "machine")
        if all(map(is_blank, cell)) and not (answered or (self.are_tags and self._blank_is_none)):
            return None
        if not self.are_tags:
            label = self._name(cell[0])
            return Answer.of(label, annotator) if label or answered else None
        if layout.tag_columns:
            return Answer.of([n for n in layout.tag_columns if _ticked(cells, n)], annotator)
        unasked = self._tags(cells.get("unasked") if layout.exported else None)
        return Answer(self._tags(cell[0]), annotator, kind="tags", unasked=unasked)

    def tags(self) -> list[str]:
        """Those that more answers say nothing of were added later."""
        unasked = Counter(dict.fromkeys(self._layout.tag_columns, 0))
        for row in self._rows():
            with suppress(InvalidInput):
                if answer := self.answer(row, None):
                    unasked.update(dict.fromkeys(sorted(answer.classes), 0))
                    unasked.update(sorted(answer.unasked))
        return sorted(unasked, key=unasked.__getitem__)

    def _rows(self) -> Iterator[Cells]:
        return (row[1] for row in self._table.rows() if not isinstance(row, Rejected))

    def _tags(self, cell: Any) -> frozenset[str]:
        parts: Sequence[Any] = cell if isinstance(cell, list) else [cell]
        if isinstance(cell, str):
            if _QUOTED_LIST.fullmatch(cell):
                parts = list(map(_unquoted, re.findall(_QUOTED, cell)))
            elif self._separator:
                inside = _BRACKETED.fullmatch(cell)
                parts = (inside[1] if inside else cell).split(self._separator)
        return frozenset(filter(None, map(self._name, parts)))

    def _name(self, cell: Any) -> str | None:
        label = label_text(cell)
        if label and self._untyped and _WHOLE_FLOAT.fullmatch(label):
            return label[:-2]  # pandas writes 1 as 1.0 in a column that has blanks.
        return label


def _is_list(cell: Any) -> bool:
    """Also as JSON, Python or NumPy prints one."""
    return isinstance(cell, list) or (isinstance(cell, str) and bool(_QUOTED_LIST.fullmatch(cell)))


def _unquoted(text: str) -> str:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return parse(text)
    return text[1:-1]


def _ticked(cells: Cells, column: str) -> bool:
    word = (label_text(cells.get(column)) or "0").casefold()
    if word not in _YES | _NO:
        raise InvalidInput(f"Column {column!r} holds {word!r:.40}. Give 1 or 0, or yes or no.")
    return word in _YES


def _refuse_joined(cells: Sequence[str], where: str) -> None:
    """Tags come in any place. In a path or a name, a later part never starts another cell."""
    for separator in _USUAL_SEPARATORS:
        split = {cell: [part.strip(" []") for part in cell.split(separator)] for cell in cells}
        firsts = Counter(parts[0] for parts in split.values())
        for cell, (first, *later) in split.items():
            if any(part and part != first and firsts[part] for part in later):
                raise InvalidInput(
                    f"{where} looks like joined tags, such as {cell!r:.60}. To read it so, pass "
                    f"--label-separator '{separator}'. If each cell is one name, pass "
                    "--label-separator none."
                )
