"""Turns a table's rows into records."""

import datetime
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input, checked_text, modality_of
from fewlabel_models.modalities.modality import FileModality
from fewlabel_store.files.sources import vectors
from fewlabel_store.files.sources.columns import Layout, find_layout
from fewlabel_store.files.sources.exported_tasks import as_one_task, further_tasks
from fewlabel_store.files.sources.folders import read_file
from fewlabel_store.files.sources.label_cells import LabelCells
from fewlabel_store.files.sources.records import (
    Placement,
    ReadOptions,
    Record,
    Rejected,
    Scalar,
    Source,
    label_text,
)
from fewlabel_store.files.sources.tables import Cells, Table, column_key, is_blank, is_error, sample

_ROUNDED = re.compile(r"\s*\d([.,]\d+)?[Ee]\+\d\d\s*")

# Reads a row's input, and its path if it is an image file.
InputReader = Callable[[Cells], tuple[Input, str | None]]


def table_source(table: Table, path: Path, options: ReadOptions) -> Source:
    tasks, written = further_tasks(table), table
    table = as_one_task(table, options.exported_task) if options.labels else table
    head = sample(table.rows())
    layout = find_layout(table, head, path, options)
    labels = LabelCells(table, layout, path, options)
    read_input = _input_reader(table, layout, head, path.parent, options.within)
    _refuse_rounded_ids(layout, head, path)

    roles = _roles(table, layout)
    others = [name for name, role in roles.items() if not role and name not in layout.metadata]

    def as_written() -> Iterator[Cells]:
        return ({} if isinstance(row, Rejected) else row[1] for row in written.rows())

    def record(where: str, cells: Cells) -> Record:
        content, image_path = read_input(cells)
        failed = is_error(cells.get(str(layout.label))) and not layout.exported
        return Record(
            where,
            content,
            id=_key(cells, layout.id) or label_text(image_path),
            note="Its label is a spreadsheet's error, so it is unlabeled." if failed else None,
            answer=labels.answer(cells, _key(cells, layout.annotator)),
            group=_key(cells, layout.group),
            metadata={name: _scalar(cells[name]) for name in layout.metadata if name in cells},
            path=image_path,
            placement=_placement(cells) if layout.placed else None,
            labeled_elsewhere=not all(is_blank(cells.get(name)) for name in layout.other_labels),
            cells={name: _scalar(cells[name]) for name in others if not is_blank(cells.get(name))},
        )

    def read() -> Iterator[Record | Rejected]:
        for row in table.rows():
            if isinstance(row, Rejected):
                yield row
                continue
            where = f"row {row[0]}"
            try:
                yield record(where, row[1])
            except (InvalidInput, TooLarge) as error:
                yield Rejected(where, str(error))
            except RecursionError:
                yield Rejected(where, "A cell is nested too deeply. Flatten it.")

    notes = [*table.notes, *layout.notes]
    if layout.exported or any(cells.get("source") == "pseudo" for cells in head):
        notes.append("Rows whose source is pseudo were model-labelled, so they are read unlabeled.")
    return Source(
        layout.kind,
        read,
        total=table.total,
        notes=notes,
        vector_columns=layout.inputs if modality_of(layout.kind).is_numbers else (),
        columns=tuple(written.columns),
        roles=roles,
        cells=as_written,
        tags=labels.tags if labels.are_tags else None,
        classes=labels.tags if labels.are_tags or layout.exported else None,
        exported_tasks=tasks,
    )


def _refuse_rounded_ids(layout: Layout, head: Sequence[Cells], path: Path) -> None:
    for cell in (cells.get(str(layout.id)) for cells in head):
        if _ROUNDED.fullmatch(str(cell)):
            raise InvalidInput(
                f"A spreadsheet has rounded the ids in {path}, such as {cell}, so they no longer "
                "tell the rows apart. Export the file again with the ids as text, or import it "
                "without them. For that, pass --id-column none."
            )


def _roles(table: Table, layout: Layout) -> dict[str, str | None]:
    """A label or group column gives way to ours only if it has the same name."""
    modality, roles = modality_of(layout.kind), {layout.id: "id"}
    if len(layout.inputs) == 1 and not modality.is_numbers:
        roles[layout.inputs[0]] = "path" if modality.is_file else "text"
    for role, name in (("label", layout.label), ("group", layout.group)):
        if name and column_key(name) == role:
            roles[name] = role
    own = {*roles, *layout.metadata} if layout.exported else set(table.columns)
    if modality.is_numbers:  # The store holds them as the vector.
        own -= set(layout.inputs)
    return {name: roles.get(name) for name in table.columns if name in own}


def _placement(cells: Cells) -> Placement:
    given = {name: cells[name] for name in Placement.model_fields if not is_blank(cells.get(name))}
    try:
        return Placement(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(
            f"Column {first['loc'][0]!r} holds {first['input']!r:.40}. {first['msg']}. "
            "Restore the exported value, or clear the cell."
        ) from None


def _input_reader(
    table: Table, layout: Layout, head: Sequence[Cells], folder: Path, within: Path | None
) -> InputReader:
    columns, modality = layout.inputs, modality_of(layout.kind)
    if modality.reads_words:
        return lambda cells: (_text(cells, columns), None)
    if isinstance(modality, FileModality):
        return lambda cells: _file(
            modality, cells.get(columns[0]), folder, table.find_image, within
        )
    if vectors.columns_holding(vectors.is_number_list, columns, head):
        read = vectors.list_reader(columns[0], head)
    else:
        read = vectors.numbers_reader(columns, decimal_comma=table.delimiter == ";")
    return lambda cells: (read(cells), None)


def _text(cells: Cells, columns: Sequence[str]) -> str:
    """The filled text cells as written, one a line."""
    parts = []
    for column in columns:
        cell = cells.get(column)
        if isinstance(cell, list | dict):
            raise InvalidInput(f"Column {column!r} holds {cell!r:.40}. Give one text.")
        if not isinstance(cell, str):
            cell = label_text(_scalar(cell))
        if cell and not cell.isspace() and not is_error(cell):
            parts.append(cell)
    if not parts and any(is_error(cells.get(column)) for column in columns):
        raise InvalidInput(
            "The text is a spreadsheet's error, as when one that starts with = or - is taken for a "
            "formula. Restore it."
        )
    if not parts:
        raise InvalidInput("The text is blank.")
    return checked_text("\n".join(parts))


def _file(
    modality: FileModality,
    cell: Any,
    folder: Path,
    find: Callable[[str], str] | None,
    within: Path | None,
) -> tuple[bytes, str | None]:
    """A file from a path, or from the bytes that a Hugging Face Parquet file holds."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes):
        return modality.checked(cell), None
    if not isinstance(cell, str) or not cell.strip():
        raise InvalidInput(f"The row names no {modality.kind}.")
    name = checked_text(cell).strip()
    if find:
        name = find(name)
    elif "://" in name:
        raise InvalidInput(f"{name:.100} is a URL. Download the {modality.kind} and list its path.")
    path = Path(name.replace("\\", "/"))
    if path.is_relative_to(folder.absolute()):
        path = path.relative_to(folder.absolute())
    if within and not Path(os.path.realpath(folder / path)).is_relative_to(within.resolve()):
        raise InvalidInput(f"{name!r:.100} is not among the files that came with the table.")
    return read_file(modality, folder / path), path.as_posix()


def _key(cells: Cells, column: str | None) -> str | None:
    if column is None:
        return None
    cell = cells.get(column)
    if isinstance(cell, list | dict) or is_error(cell):
        raise InvalidInput(f"Column {column!r} holds {cell!r:.40}. Give one value.")
    return label_text(cell)


def _scalar(cell: Any) -> Scalar:
    """A cell as a value that JSON and SQL can both hold."""
    if isinstance(cell, str):
        return checked_text(cell)
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if cell is None or (isinstance(cell, int) and abs(cell) < 1 << 63):
        return cell
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    if isinstance(cell, list | dict):
        return checked_text(json.dumps(cell, ensure_ascii=False, default=str))
    return checked_text(
        cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    )
