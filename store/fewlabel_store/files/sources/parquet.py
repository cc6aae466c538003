"""Parquet, a batch of rows at a time."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.files.sources.tables import Cells, Rows, Table, with_cells

_BATCH_ROWS = 512


def open_parquet(path: Path, options: ReadOptions) -> Table:
    with _opened(path) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        total = file.metadata.num_rows
        names = _class_names(file.schema_arrow) if options.labels else {}

    def rows() -> Rows:
        with _opened(path) as file:
            batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    def named(cells: Cells) -> Cells:
        return cells | {name: _named(cells[name], names[name]) for name in names if name in cells}

    return with_cells(Table(columns, rows, total), named)


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str | None]]:
    """By column. Hugging Face stores a class as its number, and -1 for an item with none."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"][
            "features"
        ].items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if inner.get("_type") == "ClassLabel":
                found[column] = dict(enumerate(inner["names"])) | {-1: None}
    return found


def _named(cell: Any, names: dict[int, str | None]) -> Any:
    return (
        [_named(each, names) for each in cell] if isinstance(cell, list) else names.get(cell, cell)
    )


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InvalidInput(
                f"Cannot read {path} as Parquet: {error} Check that it was copied in full."
            ) from None
