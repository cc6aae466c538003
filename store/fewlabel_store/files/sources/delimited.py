"""CSV, TSV and plain text.

CleverCSV picks the separator. The standard `csv` module then reads the rows, because it lets
each bad one be rejected by its number while the rest stream on.
"""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.formula_guard import is_guarded, unguard
from fewlabel_store.files.sources.decoding import TextFile, text_file
from fewlabel_store.files.sources.records import ReadOptions, Rejected
from fewlabel_store.files.sources.tables import (
    SAMPLE_ROWS,
    Grid,
    Rows,
    Table,
    column_key,
    find_header,
    grid_table,
)
from fewlabel_store.files.sources.vectors import is_number

MAX_CELL_CHARACTERS = 1 << 24

_SEPARATORS = re.compile(r"[,;\t|]")
_QUOTED = re.compile(r'\B"[^"]*"')
# A quoted cell that goes on after \", as none can where quotes are doubled instead.
_ESCAPED_QUOTE = re.compile(r'(?:^|[,;\t|] ?)"(?:[^"\\]|\\[^"])*\\"[^",;\t|\n]', re.MULTILINE)
_SAMPLE_CHARACTERS = 1 << 16
_ONE_COLUMN = "\x1f"  # Stands in for the separator, so that commas in the texts split nothing.


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    escape: str | None
    skip: int
    spaced: bool
    """Whether a space follows each separator."""


def open_delimited(path: Path, options: ReadOptions) -> Table:
    return _delimited(text_file(path, options.encoding), options)


def open_lines(path: Path, options: ReadOptions) -> Table:
    """One text a line, unless the first line is a header: Excel saves tables as .txt too."""
    file = text_file(path, options.encoding)
    with file.open() as lines:
        first = _rough_cells(lines.readline())
        total = 1 + sum(1 for _ in lines)
    keys = {column_key(cell) for cell in first}
    if options.text_columns or options.numeric or (len(first) > 1 and keys & {"text", "label"}):
        return _delimited(file, options)

    def rows() -> Rows:
        with file.open(newline=None) as lines:
            for number, line in enumerate(lines, 1):
                yield number, {"text": line.removesuffix("\n")}

    return Table(["text"], rows, total, list(file.notes))


def _delimited(file: TextFile, options: ReadOptions) -> Table:
    with file.open() as lines:
        head = list(islice(lines, SAMPLE_ROWS))
    dialect = _find_dialect(file.path, head, options)

    def grid() -> Grid:
        return _grid(file, dialect)

    first = next(grid(), None)
    if isinstance(first, tuple) and _is_data(first[1]):
        header = [f"x{i + 1}" for i in range(len(first[1]))]

        def grid() -> Grid:
            yield 0, header
            yield from _grid(file, dialect)

    elif isinstance(first, tuple) and is_guarded(first[1]):

        def grid() -> Grid:
            for row in _grid(file, dialect):
                yield row if isinstance(row, Rejected) else (row[0], list(map(unguard, row[1])))

    return grid_table(file.path, grid, notes=file.notes, delimiter=dialect.delimiter)


def _is_data(cells: list[str]) -> bool:
    """Whether a first row is a vector. The numbers 0, 1, 2... are the header that pandas writes."""
    return all(map(is_number, cells)) and cells != [str(i) for i in range(len(cells))]


def _rough_cells(line: str) -> list[str]:
    return [cell.strip().strip('"') for cell in _SEPARATORS.split(line)]


def _find_dialect(path: Path, head: list[str], options: ReadOptions) -> _Dialect:
    """Only a separator that the header holds can win, however ragged the rows below it are."""
    if not any(any(_rough_cells(line)) for line in head):
        raise InvalidInput(f"{path} is empty. Check that it was copied in full.")
    skip = find_header([_rough_cells(line) for line in head], options)
    if skip is None:
        skip = next(i for i, line in enumerate(head) if any(_rough_cells(line)))
    sample = "".join(line.rstrip("\r\n") + "\n" for line in head[skip:])[:_SAMPLE_CHARACTERS]
    header = _QUOTED.sub("", sample).partition("\n")[0]
    escape = "\\" if _ESCAPED_QUOTE.search(sample) else None
    found = sorted(set(_SEPARATORS.findall(header))) or [_ONE_COLUMN]
    delimiter = _most_consistent(found, sample) if len(found) > 1 else found[0]
    spaced = 0 < header.count(delimiter) == header.count(delimiter + " ")
    return _Dialect(delimiter, escape, skip, spaced)


def _most_consistent(separators: list[str], sample: str) -> str:
    """Van den Burg et al. (2019): the one that gives rows of one length and cells of known types.

    CleverCSV is not asked for the escape: it takes the backslashes in ordinary texts for one.
    """
    from clevercsv.consistency import ConsistencyDetector  # Slow to import, and rarely needed.
    from clevercsv.dialect import SimpleDialect

    dialects = {each: SimpleDialect(each, '"', "") for each in separators}
    text = sample.replace("\0", "").encode(errors="replace").decode()
    scores = ConsistencyDetector().compute_consistency_scores(text, list(dialects.values()))
    return max(separators, key=lambda each: scores[dialects[each]].Q or 0)


def _grid(file: TextFile, dialect: _Dialect) -> Grid:
    """Numbered rows from the header on. After bad quoting, reading resumes at the next line."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    row_lines: list[str] = []
    again: deque[str] = deque()

    def lines(rest: Iterator[str]) -> Iterator[str]:
        while line := (again.popleft() if again else next(rest, "")):
            row_lines.append(line)
            yield line

    with file.open() as text:
        rest = islice(text, dialect.skip, None)
        number = dialect.skip
        while True:
            reader = csv.reader(
                lines(rest),
                delimiter=dialect.delimiter,
                escapechar=dialect.escape,
                skipinitialspace=dialect.spaced,
                strict=True,
            )
            try:
                for cells in reader:
                    rows = [cells]
                    if len(row_lines) > 1 and _are_rows(row_lines, cells, dialect.delimiter):
                        rows = [each.rstrip("\r\n").split("\t") for each in row_lines]
                    row_lines.clear()
                    for each in rows:
                        yield (number := number + 1), each
                return
            except csv.Error:
                number += 1
                line = row_lines[0].rstrip("\r\n")
                again.extendleft(reversed(row_lines[1:]))
                row_lines.clear()
            if dialect.delimiter in ("\t", _ONE_COLUMN):  # Such files often quote nothing.
                yield number, line.split(dialect.delimiter)
            else:
                yield Rejected(
                    f"row {number}",
                    'A quote is out of place. Close the cell, and write a quote in it as "".',
                )


def _are_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a stray quote joined the lines: each has the tabs of a whole row, or is blank."""
    tabs = {line.count("\t") for line in lines if line.strip()}
    return delimiter == "\t" and len(tabs) == 1 and min(tabs) >= max(1, len(cells) - 1)
