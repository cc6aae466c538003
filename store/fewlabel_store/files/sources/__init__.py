"""Reads the files and folders that people have into one stream of records."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.records import ReadOptions, Record, Rejected, Source, label_text

__all__ = ["ReadOptions", "Record", "Rejected", "Source", "label_text", "open_source"]


def open_source(path: Path, options: ReadOptions) -> Source:
    """Check a file or an image folder as a whole, and return its records as a stream.

    A problem with the whole raises `InvalidInput` here. A problem with one row or image comes out
    of the stream as a `Rejected`.
    """
    try:
        source = _open(path, options)
    except OSError as error:
        raise InvalidInput(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None
    if options.kind not in (None, source.kind):
        raise InvalidInput(
            f"{path} holds {source.kind}s, but the project takes {options.kind}s. "
            "Use another project for them."
        )
    return _by_machine(source, options.machine) if options.machine else source


def _by_machine(source: Source, name: str) -> Source:
    def read() -> Iterator[Record | Rejected]:
        for each in source:
            if isinstance(each, Record) and each.answer:
                each.answer = replace(each.answer, annotator=name, machine=True)
            yield each

    return replace(source, read=read, classes=None)


def _open(path: Path, options: ReadOptions) -> Source:
    # Imported here, so that the service can use `records` without loading the parsers.
    from fewlabel_store.files.sources import (
        delimited,
        folders,
        json_rows,
        matrices,
        parquet,
        workbooks,
    )
    from fewlabel_store.files.sources.rows import table_source

    tables = {
        ".csv": delimited.open_delimited,
        ".tsv": delimited.open_delimited,
        ".txt": delimited.open_lines,
        ".json": json_rows.open_json,
        ".jsonl": json_rows.open_json,
        ".ndjson": json_rows.open_json,
        ".parquet": parquet.open_parquet,
        ".xlsx": workbooks.open_workbook,
        ".xls": workbooks.open_workbook,
        ".ods": workbooks.open_workbook,
    }
    suffix, size = path.suffix.lower(), path.stat().st_size
    if path.is_dir():
        return folders.open_folder(path, options)
    if source := folders.open_file(path):
        return source
    if suffix != ".npy" and suffix not in tables:
        raise InvalidInput(
            f"Cannot tell the format of {path.name} from its name. Give a folder of images, an "
            f"image, or a file ending in {', '.join(tables)} or .npy."
        )
    if size == 0:
        raise InvalidInput(f"{path} is empty. Check that it was copied in full.")
    if suffix == ".npy":
        return matrices.open_matrix(path)
    return table_source(tables[suffix](path, options), path, options)
