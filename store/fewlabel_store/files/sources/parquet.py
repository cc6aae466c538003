"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.files.sources.tables import Rows, Table

_BATCH_ROWS = 512


def open_parquet(path: Path, options: ReadOptions) -> Table:
    with _opened(path) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        total = file.metadata.num_rows

    def rows() -> Rows:
        with _opened(path) as file:
            batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    return Table(columns, rows, total)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InvalidInput(
                f"Cannot read {path} as Parquet: {error} Check that it was copied in full."
            ) from None
