"""Decides which of a table's columns hold the input, the label, the id and the group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import KINDS, Kind, modality_of
from fewlabel_models.modalities.modality import file_modalities
from fewlabel_store.files.sources.records import Placement, ReadOptions
from fewlabel_store.files.sources.tables import Cells, Table, column_key
from fewlabel_store.files.sources.vectors import columns_holding, is_number, is_number_list

_EXPORT_COLUMNS = ("source", "annotator", "confidence", "model_version")
_LIKELY_LABELS = {"labels", "class", "category", "target", "intent", "sentiment", "topic", "tag"}
_ROW_INDEX = re.compile(r"column 1|Unnamed: \d+|index|")
_REPEAT = re.compile(r" \(\d+\)$")
_LISTED = 30


@dataclass(frozen=True)
class Layout:
    kind: Kind
    inputs: tuple[str, ...]
    label: str | None
    tag_columns: tuple[str, ...]
    other_labels: tuple[str, ...]
    id: str | None
    group: str | None
    annotator: str | None
    metadata: tuple[str, ...]
    exported: bool
    """Whether the table has the columns of our own export."""
    placed: bool
    """Whether it also has those of a `Placement`, which older exports lack."""
    notes: tuple[str, ...]


def find_layout(table: Table, sample: Sequence[Cells], path: Path, options: ReadOptions) -> Layout:
    names = _Names(table.columns, path)
    id_column = (
        None if options.id_column == "none" else names.find(options.id_column, "id", "--id-column")
    )
    if options.tag_columns and (options.label_column or options.label_separator):
        raise InvalidInput("--tag-column goes with neither --label-column nor --label-separator.")
    label = names.find(
        options.label_column, None if options.tag_columns else "label", "--label-column"
    )
    tag_columns = [names.require(n, "Name one with --tag-column.") for n in options.tag_columns]
    others = [names.require(n, "Name one with --label-column.") for n in options.other_labels]
    group = names.find(options.group_column, None, "--group-column")
    own = [name for name in _EXPORT_COLUMNS if name in table.columns]
    exported = label is not None and len(own) == len(_EXPORT_COLUMNS)
    if placed := exported and {"group", *Placement.model_fields} <= set(table.columns):
        own += ["group", *Placement.model_fields]
        group = group or "group"
    annotator = "annotator" if exported else table.annotator_column
    taken = {id_column, label, group, annotator, *tag_columns, *others}
    taken.update([*own, "unasked"] if exported else ())
    free = [name for name in table.columns if name not in taken]

    kind, inputs = _find_inputs(names, free, sample, options)
    metadata = [name for name in table.columns if name in free or name == group not in own]
    if label and not options.labels:
        metadata = [name for name in table.columns if name in metadata or name == label]
    metadata = [name for name in metadata if name not in inputs]

    notes = []
    if modality_of(kind).is_numbers and not options.vector_columns:
        notes.append(f"Each vector is made of {listed(inputs)}.")
    if not label and not tag_columns and options.labels and metadata:
        notes.append(
            "No column is named label, so the items are unlabeled. If one of "
            f"{listed(metadata)} holds labels, name it with --label-column."
        )
    return Layout(
        kind=kind,
        inputs=tuple(inputs),
        label=label if options.labels else None,
        tag_columns=tuple(tag_columns),
        other_labels=tuple(others),
        id=id_column,
        group=group,
        annotator=annotator,
        metadata=tuple(metadata),
        exported=exported,
        placed=placed,
        notes=tuple(notes),
    )


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(f"{name!r:.60}" for name in names[:_LISTED]) + more


class _Names:
    """Looks columns up by name, and explains a failure with the flag that would fix it."""

    def __init__(self, columns: list[str], path: Path) -> None:
        self._columns, self._path = columns, path
        self._by_key: dict[str, list[str]] = {}
        for column in columns:
            self._by_key.setdefault(column_key(_REPEAT.sub("", column)), []).append(column)

    def find(self, given: str | None, usual: str | None, flag: str) -> str | None:
        """The column that the user named, which must exist; else the usual one, if it does."""
        if given is not None:
            return self.require(given, f"Name one of them with {flag}.")
        return self._match(usual, f"Pick one with {flag}.") if usual else None

    def require(self, name: str, remedy: str) -> str:
        found = name if name in self._columns else self._match(name, remedy)
        if found is None:
            raise self.missing(f"column {name!r}", remedy)
        return found

    def missing(self, what: str, remedy: str) -> InvalidInput:
        return InvalidInput(
            f"{self._path} has no {what}. Its columns are {listed(self._columns)}. {remedy}"
        )

    def _match(self, name: str, remedy: str) -> str | None:
        found = self._by_key.get(column_key(name), [])
        if len(found) > 1:
            raise InvalidInput(
                f"{self._path} has several columns named {name!r}: {listed(found)}. {remedy}"
            )
        return found[0] if found else None


def _find_inputs(
    names: _Names, free: list[str], sample: Sequence[Cells], options: ReadOptions
) -> tuple[Kind, list[str]]:
    if bool(options.text_columns) + bool(options.image_column) + options.numeric > 1:
        raise InvalidInput("Give only one of --text-column, --image-column and --numeric.")
    if options.text_columns:
        remedy = "Name one of them with --text-column."
        return "text", [names.require(name, remedy) for name in options.text_columns]
    if image := names.find(options.image_column, None, "--image-column"):
        return _file_kind(image, sample, options), [image]
    kind = "vector" if options.numeric or options.vector_columns else options.kind

    for modality in map(modality_of, [kind] if kind else KINDS):
        for usual in modality.columns:
            if found := names.find(None, usual, f"--{modality.kind}-column"):
                return _file_kind(found, sample, options) if modality.is_file else modality.kind, [
                    found
                ]
        if modality.is_numbers:
            vector = _vector_columns(names, free, sample, options, asked=bool(kind))
            if vector:
                return modality.kind, vector
    if kind is None:
        raise names.missing(
            "column named text",
            "Name the one with the texts with --text-column, or the one with image paths with "
            "--image-column, or pass --numeric to use the numeric columns. The first row must "
            "name the columns.",
        )
    if modality.is_numbers:
        remedy = "Give columns of numbers, or one of lists of numbers."
        raise names.missing("numeric columns", remedy)
    held = "paths" if modality.is_file else f"{kind}s"
    remedy = f"Name the one with the {held} with --{kind}-column."
    raise names.missing(f"column named {kind}", remedy)


def _file_kind(column: str, sample: Sequence[Cells], options: ReadOptions) -> Kind:
    """By the files' endings, else by what is expected, else by the column's name."""
    cells = (each.get(column) for each in sample)
    paths = [
        str(each.get("path") if isinstance(each, dict) else each).strip().lower() for each in cells
    ]
    return max(
        file_modalities(),
        key=lambda each: (
            sum(path.endswith(each.suffixes) for path in paths),
            each.kind == options.kind,
            column.lower() in each.columns,
        ),
    ).kind


def _vector_columns(
    names: _Names, free: list[str], sample: Sequence[Cells], options: ReadOptions, *, asked: bool
) -> list[str]:
    """Unless `asked`, numeric columns count only if the table holds nothing else."""
    lists = columns_holding(is_number_list, free, sample)
    if len(lists) > 1 and not options.vector_columns:
        raise names.missing("single column of vectors", f"Keep only one of {listed(lists)}.")
    if len(options.vector_columns) > 1 or (options.vector_columns and len(lists) != 1):
        remedy = "Earlier vectors were made with it, so this file needs it too."
        return [names.require(name, remedy) for name in options.vector_columns]
    if lists:
        return lists
    # A row index or an unnoticed label among the features would make every score a false one.
    features = [
        name
        for name in free
        if not _ROW_INDEX.fullmatch(name) and column_key(name) not in _LIKELY_LABELS
    ]
    numeric = columns_holding(is_number, features, sample)
    return numeric if asked or numeric == features else []
