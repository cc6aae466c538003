"""Excel and OpenDocument workbooks. The sheet that is read is held in memory."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.files.sources.tables import (
    SAMPLE_ROWS,
    Grid,
    Table,
    filled,
    find_header,
    grid_table,
)


def open_workbook(path: Path, options: ReadOptions) -> Table:
    """Reads the first visible sheet whose header names a column we look for, else the first."""
    sheets = _filled_sheets(path)
    heads = [list(islice(sheet.iter_rows(), SAMPLE_ROWS)) for sheet in sheets]
    headers = [find_header(head, options) for head in heads]
    chosen = next((i for i, header in enumerate(headers) if header is not None), 0)
    sheet, skip = sheets[chosen], headers[chosen]
    if skip is None:
        widths = [filled(row) for row in heads[chosen]]
        skip = next(i for i, width in enumerate(widths) if width >= min(2, max(widths)))

    def grid() -> Grid:
        for number, row in islice(enumerate(_rows(sheet, skip), 1), skip, None):
            yield number, [_cell(cell) for cell in row]

    others = ", ".join(repr(other.name) for other in sheets if other is not sheet)
    notes = [f"Read the sheet {sheet.name!r}, not {others}. Save a sheet alone to add it."]
    return grid_table(path, grid, notes=notes if others else [])


def _rows(sheet: CalamineSheet, header: int) -> Iterator[list[Any]]:
    """Below the `header`, a cell that is merged over several rows counts for each of them."""
    starting, above = defaultdict(list), dict[int, tuple[int, Any]]()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        starting[top].append((left - (sheet.start or (0, 0))[1], bottom))
    for at, row in enumerate(sheet.iter_rows()):
        for column, bottom in starting[at] if at > header else ():
            if 0 <= column < len(row):
                above[column] = bottom, row[column]
        for column, (bottom, cell) in above.items():
            if at <= bottom:
                row[column] = cell
        yield row


def _filled_sheets(path: Path) -> list[CalamineSheet]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = [
                workbook.get_sheet_by_name(sheet.name)
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
    except CalamineError as error:
        raise InvalidInput(
            f"Cannot read {path} as a workbook: {error}. Save it again with no password, or as CSV."
        ) from None
    if filled_sheets := [sheet for sheet in sheets if sheet.start is not None]:
        return filled_sheets
    raise InvalidInput(f"{path} has no visible sheet with anything in it.")


def _cell(cell: Any) -> Any:
    """A workbook stores every number as a float, and shows 7.0 as 7. It keeps 15 digits."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16 else cell
