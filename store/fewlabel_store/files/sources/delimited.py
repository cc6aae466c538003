"""CSV, TSV and plain text.

DuckDB's sniffer finds the dialect. The standard `csv` module then reads the rows, because it lets
each bad one be rejected by its number while the rest stream on.
"""

import csv
import re
import tempfile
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
    """The header has the last word: left alone, the sniffer skips it to fit a few ragged rows."""
    if not any(any(_rough_cells(line)) for line in head):
        raise InvalidInput(f"{path} is empty. Check that it was copied in full.")
    skip = find_header([_rough_cells(line) for line in head], options)
    if skip is None:
        skip = next(i for i, line in enumerate(head) if any(_rough_cells(line)))
    header = head[skip]
    in_body, in_header = _sniff(head[skip:]), _sniff([header])
    _, delimiter, escape = max(in_body, in_header, key=lambda sniffed: sniffed[0])
    if in_header[0] <= 1 and header.count('"') % 2 == 0:
        delimiter = _ONE_COLUMN
    spaced = 0 < header.count(delimiter) == header.count(delimiter + " ")
    return _Dialect(delimiter, escape, skip, spaced)


def _sniff(lines: list[str]) -> tuple[int, str, str | None]:
    """The number of columns, the separator and the escape character.

    DuckDB gets a copy, so that it never takes the user's file name for a glob or a URL.
    """
    import duckdb

    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    text = "".join(line.rstrip("\r\n").replace("\0", "") + "\n" for line in lines)
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={**config, "threads": 1}) as database,
    ):
        copy = Path(folder, "sample.csv")
        copy.write_bytes(text.encode(errors="replace"))
        try:
            [(width, delimiter, escape)] = database.execute(
                "SELECT len(Columns), Delimiter, Escape FROM sniff_csv(?, skip = 0, "
                "ignore_errors = true, all_varchar = true, comment = '', max_line_size = ?)",
                [str(copy), MAX_CELL_CHARACTERS],
            ).fetchall()
        except duckdb.Error:
            return 0, ",", None
    return width, delimiter, escape if escape == "\\" else None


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
                    number += 1
                    row_lines.clear()
                    yield number, cells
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
