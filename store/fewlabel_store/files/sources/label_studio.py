"""Label Studio's JSON and JSON-MIN exports, as a table with one row for each annotation.

A task's number means nothing outside its Label Studio, and would clash with the user's own ids. It
is kept as metadata, and an item is known by its own `id` field or its content.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.image import MODALITY as IMAGES
from fewlabel_store.files.annotations import TASK_NUMBER, Annotation, choice, queried_file
from fewlabel_store.files.sources.folders import list_files
from fewlabel_store.files.sources.records import ReadOptions, Rejected
from fewlabel_store.files.sources.tables import Cells, Rows, Table, sample

_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{4,32}-")

# A task's data, and each of its annotations as (annotator, answer by control name).
Task = tuple[Cells, list[tuple[Any, Cells]]]


def from_label_studio(table: Table, path: Path, options: ReadOptions) -> Table | None:
    """The table's annotations as rows, or None if it is not a Label Studio export."""
    parse: Callable[[Cells], Task]
    if {"data", "annotations"} <= set(table.columns) and "text" not in table.columns:
        parse = _full_task
    elif {"annotation_id", "annotator"} <= set(table.columns):
        parse = _flat_parser(table, options)
    else:
        return None

    def tasks() -> Iterator[tuple[int, Any, Task] | Rejected]:
        for row in table.rows():
            if isinstance(row, Rejected):
                yield row
                continue
            try:
                yield row[0], row[1].get("id"), parse(row[1])
            except (KeyError, TypeError, ValueError):
                yield Rejected(f"row {row[0]}", "The row is not a Label Studio task.")

    fields: Cells = {}
    controls: Cells = {}
    total = 0
    for task in tasks():
        data, annotations = ({}, []) if isinstance(task, Rejected) else task[2]
        fields.update(data)
        total += max(1, len(annotations))
        for _, answers in annotations:
            controls.update(answers)
    control = _control(path, list(controls), options)
    label = options.label_column or "label"
    names = {name: name for name in fields}
    if control and label in names:
        names[label] = f"data.{label}"
    if len(inputs := [name for name in fields if name != "id"]) == 1 and not (
        options.text_columns or options.image_column
    ):
        names[inputs[0]] = "image" if _names_an_image(fields[inputs[0]]) else "text"

    def rows() -> Rows:
        for task in tasks():
            if isinstance(task, Rejected):
                yield task
                continue
            number, task_id, (data, annotations) = task
            cells = {names[name]: value for name, value in data.items()} | {TASK_NUMBER: task_id}
            for other in options.other_labels:
                cells[other] = next((each[other] for _, each in annotations if other in each), None)
            answered = [
                (who, answers[control]) for who, answers in annotations if control in answers
            ]
            for annotator, answer in answered:
                yield number, cells | {label: answer, "annotator": annotator}
            if not answered:
                yield number, cells

    columns = [
        *names.values(),
        TASK_NUMBER,
        *options.other_labels,
        *([label, "annotator"] if control else []),
    ]
    return replace(
        table,
        columns=list(dict.fromkeys(columns)),
        rows=rows,
        total=total,
        annotator_column="annotator" if control else None,
        find_image=_image_finder(path.parent, options),
    )


def _full_task(task: Cells) -> Task:
    annotations = map(Annotation.model_validate, task.get("annotations") or [])
    return dict(task["data"]), [
        (each.user.get("email", each.user.get("id")), answers)
        for each in annotations
        if (answers := each.answers())
    ]


def _flat_parser(table: Table, options: ReadOptions) -> Callable[[Cells], Task]:
    """JSON-MIN does not mark its controls, but writes them between `id` and `annotator`."""
    others = [name for name in table.columns if name not in _BOOKKEEPING]
    controls = set(others) & {options.label_column or "label", *options.other_labels}
    if not controls:
        for cells in sample(table.rows()):
            keys = list(takewhile(lambda key: key != "annotator", cells))
            if "id" in keys[1:]:
                controls.update(set(keys[keys.index("id") :]) - _BOOKKEEPING)
    if not controls:
        controls = set(others[1:]) - {"text", "image", *options.text_columns, options.image_column}

    def parse(row: Cells) -> Task:
        data = {name: row[name] for name in others if name in row and name not in controls}
        answers = {name: choice(row[name]) for name in others if name in row and name in controls}
        return data, [(row.get("annotator"), answers)] if answers else []

    return parse


def _control(path: Path, controls: list[str], options: ReadOptions) -> str:
    """The name of the Choices control that holds the labels, or "" if none does."""
    if options.label_column:
        return options.label_column if options.label_column in controls else ""
    if len(controls) > 1 and options.labels:
        raise InvalidInput(
            f"{path} holds answers to several questions: {', '.join(controls)}. Name one or more "
            "with --label-column."
        )
    return controls[0] if controls else ""


def _url_path(url: str) -> PurePosixPath:
    try:
        parts = urlsplit(url)
    except ValueError:
        return PurePosixPath(url)
    return PurePosixPath(queried_file(parts.query) or unquote(parts.path))


def _names_an_image(value: Any) -> bool:
    return isinstance(value, str) and _url_path(value).suffix.lower() in IMAGES.suffixes


def _image_finder(folder: Path, options: ReadOptions) -> Callable[[str], str]:
    """Finds a task's image by name under `folder`. Nothing is downloaded."""

    @cache
    def by_name() -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in list_files(folder, IMAGES.suffixes, options.exclude).files:
            name = PurePosixPath(path).name
            # An upload's spaces become underscores, and its punctuation is dropped.
            for spelling in {name, re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))}:
                index[spelling].append(path)
        return index

    def find(url: str) -> str:
        wanted = _url_path(url)
        found = by_name().get(wanted.name, [])
        if "upload" not in wanted.parts:
            found = [path for path in found if PurePosixPath(path).name == wanted.name]
        elif not found:
            found = by_name().get(_UPLOAD_PREFIX.sub("", wanted.name), [])
        if not found:
            raise InvalidInput(
                f"Found no image named {wanted.name} under {folder}. Copy the images there."
            )
        for depth in range(2, len(wanted.parts) + 1):
            if len(found) > 1:
                tail = wanted.parts[-depth:]
                found = [path for path in found if PurePosixPath(path).parts[-depth:] == tail]
        if len(found) != 1:
            raise InvalidInput(
                f"Several images under {folder} could be {wanted}. Keep only the right one there."
            )
        return found[0]

    return find
