"""A table that lies in a folder of files and labels them, as public data sets have."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.folders import Listing
from fewlabel_store.files.sources.records import ReadOptions, Rejected, label_text
from fewlabel_store.files.sources.tables import Cells, Rows, Table, column_key, sample

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_NO_CLASS = ("unlabeled", "unlabelled")


def joined_table(
    root: Path,
    listing: Listing,
    column: str,
    options: ReadOptions,
    open_table: Callable[[Path], Table],
    class_of: Callable[[str], str | None],
) -> Table | None:
    """A row for each file, with its path in `column`. None unless some table lists them.

    The tables that are read no longer count as skipped in `listing`.
    """
    files = listing.files
    names: dict[str, list[str]] = defaultdict(list)
    for file in files:
        own = PurePosixPath(file)
        for each in {file, own.name, own.stem, file.removesuffix(own.suffix)}:
            names[each].append(file)
    rows: list[Cells | Rejected] = []
    notes = []
    for path in sorted(root.iterdir()):
        if path.suffix.lower() not in _SUFFIXES or path.name[0] == "." or "submission" in path.name:
            continue
        if found := list(_listed(path, open_table, names, column, options)):
            rows += found
            listing.skipped[:] = [each for each in listing.skipped if each != path.name]
            notes.append(f"{path.name} lists {len(found)} of the files, and is read with them.")
    if not rows:
        return None
    read = [each for each in rows if isinstance(each, dict)]
    has_labels = any(column_key(name) == "label" for each in read for name in each)
    listed = {each[column] for each in read}
    rows += [{column: file} for file in files if file not in listed]
    if not (has_labels or options.label_column or options.tag_columns):
        rows = [e | {"label": class_of(e[column])} if isinstance(e, dict) else e for e in rows]

    def numbered() -> Rows:
        return (e if isinstance(e, Rejected) else (n, e) for n, e in enumerate(rows, 2))

    columns = dict.fromkeys(name for each in rows if isinstance(each, dict) for name in each)
    return Table(list(columns), numbered, len(rows), notes)


def _listed(
    path: Path,
    open_table: Callable[[Path], Table],
    names: dict[str, list[str]],
    column: str,
    options: ReadOptions,
) -> Iterator[Cells | Rejected]:
    try:
        head = sample((table := open_table(path)).rows())
    except InvalidInput:  # Any file may lie there.
        return
    hits = {name: sum(_name(each.get(name)) in names for each in head) for name in table.columns}
    distinct = {n: len({_name(e.get(n)) for e in head} & names.keys()) for n in table.columns}
    if not head or 2 * hits[key := max(distinct, key=distinct.__getitem__)] <= len(head):
        return
    label = _label_reader(table, key, options)
    for row in table.rows():
        if isinstance(row, Rejected):
            yield Rejected(f"{path.name}, {row.where}", row.reason)
            continue
        matches = names.get(name := _name(row[1].get(key)), [])
        preferred = (
            [e for e in matches if e == name or e.startswith(n)] for n in (path.stem, "train")
        )
        if len(matches) > 1:
            matches = next((each for each in preferred if len(each) == 1), matches)
        if len(matches) != 1:
            how = "Several files are" if matches else "No file is"
            yield Rejected(f"{path.name}, row {row[0]}", f"{how} named {name!r:.100}.")
        else:
            yield label({n: c for n, c in row[1].items() if n != key}) | {column: matches[0]}


def _label_reader(table: Table, key: str, options: ReadOptions) -> Callable[[Cells], Cells]:
    """With no column named for it, the label is the only other column, or those of 0 and 1."""
    others = [name for name in table.columns if name != key]
    if options.label_column or options.tag_columns or "label" in map(column_key, others):
        return lambda cells: cells
    every = [row[1] for row in table.rows() if isinstance(row, tuple)]
    if len(others) == 1 and len({_name(e.get(others[0])) for e in every}) <= max(2, len(every) / 2):
        return lambda cells: {"label": cells.get(others[0])}
    if not others or any(
        _name(e.get(n)) not in ("0", "1", "0.0", "1.0") for e in every for n in others
    ):
        return lambda cells: cells

    def ticked(cells: Cells) -> list[str]:
        return [n for n in others if float(cells[n]) and n.casefold() not in _NO_CLASS]

    tags = options.task_kind == "tags" or any(len(ticked(each)) > 1 for each in every)
    return lambda cells: {
        "label": (ticked(cells) or None) if tags else min(ticked(cells), default=None)
    }


def _name(cell: Any) -> str:
    try:
        return (label_text(cell) or "").replace("\\", "/").removeprefix("./")
    except InvalidInput:
        return ""
