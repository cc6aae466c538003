"""The shape that every tabular format is read into, and the header rules that grids share."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import checked_text
from fewlabel_models.modalities.modality import file_modalities
from fewlabel_store.files.sources.records import ReadOptions, Rejected

Cells: TypeAlias = dict[str, Any]
Rows: TypeAlias = Iterator[tuple[int, Cells] | Rejected]
Grid: TypeAlias = Iterator[tuple[int, list[Any]] | Rejected]

SAMPLE_ROWS = 200
"""How many rows are looked at to find the header and what each column holds."""

_ERROR = re.compile(
    r"#(N/[ADB]|NV|Н/Д|DIV/0!|¿?(NAME|NOME?|NAAM|ИМЯ|NOMBRE)\?"
    r"|¡?(REF|VALUE|VALEUR|VALORE?|WERT|WAARDE|BEZUG|ЗНАЧ|NULL|NUM|SPILL|CALC|ERROR)!)"
)
_FILLER = re.compile(r"[\s_\ufeff\u200b]+")


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: Callable[[], Rows]
    """Starts a fresh pass over (row number, cells). A missing key is a null."""
    total: int
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    """Set when the file is delimited text, whose cells are all strings."""
    annotator_column: str | None = None
    find_image: Callable[[str], str] | None = None
    """Maps a cell to a path from the table's folder, where the cell is not one already."""


def with_cells(table: Table, change: Callable[[Cells], Cells]) -> Table:
    def rows() -> Rows:
        return (e if isinstance(e, Rejected) else (e[0], change(e[1])) for e in table.rows())

    return replace(table, rows=rows)


def is_error(cell: Any) -> bool:
    """Whether it is what a spreadsheet shows for a formula that failed."""
    return isinstance(cell, str) and "#" in cell[:3] and bool(_ERROR.fullmatch(cell.strip()))


def column_key(name: str) -> str:
    """What two spellings of a column name share, ignoring case, spaces and underscores."""
    return _FILLER.sub("", name).casefold()


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(rows: Sequence[Sequence[Any]], options: ReadOptions) -> int | None:
    """Position of the first row that names the text column, else the most columns we look for.

    One matching cell could be data (a label called "text"), so it counts only if the rows above
    look like a title: narrower, or set off by a blank row.
    """
    inputs = {column_key(name) for name in options.text_columns or ["text"]}
    named = [options.label_column, options.id_column, options.group_column, options.image_column]
    paths = [name for modality in file_modalities() for name in modality.columns]
    others = [*named, "label", "id", *paths, *options.vector_columns, *options.tag_columns]
    wanted = inputs | {column_key(name) for name in others if name}
    matches = [wanted & {column_key(str(cell)) for cell in row} for row in rows]
    if not any(matches):
        return None
    most = matches.index(max(matches, key=len))
    first = next((i for i, match in enumerate(matches) if match & inputs), most)
    for position in (first, most):
        *above, width = [filled(row) for row in rows[: position + 1]]
        if len(matches[position]) > 1 or not above or not above[-1] or max(above) < width:
            return position
    return None


def filled(row: Iterable[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def grid_table(
    path: Path,
    grid: Callable[[], Grid],
    *,
    notes: Sequence[str] = (),
    delimiter: str | None = None,
) -> Table:
    """A table from numbered rows of cells, the first of which is the header."""
    head = list(islice(grid(), SAMPLE_ROWS))
    if not head or isinstance(head[0], Rejected):
        raise InvalidInput(f"Cannot read a header in {path}. Put the column names in row 1.")
    first, header = head[0]
    try:
        checked_text("".join(map(str, header)))
    except InvalidInput as error:
        raise InvalidInput(f"Cannot read the header of {path}. {error}") from None
    names = _unique([str(cell).strip() or f"column {i + 1}" for i, cell in enumerate(header)])
    unnamed = [name for name, cell in zip(names, header, strict=True) if is_blank(cell)]
    width = len(names)
    least = max((i + 1 for i, cell in enumerate(header) if not is_blank(cell)), default=0)

    def rows() -> Rows:
        for row in islice(grid(), 1, None):
            if isinstance(row, Rejected):
                yield row
                continue
            number, cells = row
            if cells.count("") == len(cells) and (width > 1 or not cells):
                continue
            if len(cells) != width and (len(cells) < least or filled(cells[width:])):
                if filled(cells):
                    yield _ragged(number, len(cells), width)
            elif cells == header and width > 1:
                yield Rejected(f"row {number}", "The row repeats the header.")
            else:
                named = dict(zip(names, cells, strict=False))
                for name in unnamed:
                    if named.get(name) == "":
                        del named[name]
                yield number, named

    used = {name for cells in sample(rows()) for name in cells}
    columns = [name for name in names if name in used or name not in unnamed]
    if first > 1:
        notes = [*notes, f"The header is row {first}; the rows above it were left out."]
    return Table(columns, rows, sum(1 for _ in rows()), list(notes), delimiter)


def sample(rows: Rows) -> list[Cells]:
    return [row[1] for row in islice(rows, SAMPLE_ROWS) if not isinstance(row, Rejected)]


def _ragged(number: int, cells: int, width: int) -> Rejected:
    return Rejected(
        f"row {number}",
        f"The header has {width} cells and this row has {cells}. Keep a separator for each empty "
        "cell, and put double quotes around a text that holds a separator or a line break.",
    )


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
