"""Reads the files and folders that people have into one stream of records."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_store.files.sources import archives
from fewlabel_store.files.sources.records import ReadOptions, Record, Rejected, Source, label_text

if TYPE_CHECKING:
    from fewlabel_store.files.sources.tables import Table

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


def open_table(path: Path, options: ReadOptions) -> "Table":
    """A file's rows as it has them."""
    # Imported here, so that the service can use `records` without loading the parsers.
    from fewlabel_store.files.sources import delimited, json_rows, nesting, parquet, workbooks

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
    path = archives.unpacked(path)[1] if archives.is_archive(path) else path
    if path.suffix.lower() not in tables or path.is_dir():
        raise InvalidInput(
            f"Cannot tell the format of {path.name} from its name. Give a folder, an archive, an "
            f"image, a sound, or a file ending in {', '.join(tables)} or .npy."
        )
    _refuse_empty(path)
    return nesting.with_nested_columns(tables[path.suffix.lower()](path, options), options)


def _open(path: Path, options: ReadOptions) -> Source:
    from fewlabel_store.files.sources import folders, matrices
    from fewlabel_store.files.sources.rows import table_source

    if archives.is_archive(path):
        folder, path = archives.unpacked(path)
        options = options.model_copy(update={"within": folder})
    path.stat()
    if path.is_dir():
        return _open_folder(path, options)
    if source := folders.open_file(path):
        return source
    if path.suffix.lower() == ".npy":
        _refuse_empty(path)
        return matrices.open_matrix(path)
    return table_source(open_table(path, options), path, options)


def _open_folder(root: Path, options: ReadOptions) -> Source:
    from fewlabel_store.files.sources import folders, sidecars
    from fewlabel_store.files.sources.rows import table_source

    kind, listing = folders.contents_of(root, options)
    if not listing.files:
        raise InvalidInput(
            f"{root} holds no images, sounds or text files. To read a table, give its own path."
        )
    if options.labels and (modality := modality_of(kind)).is_file:
        plain = partial(open_table, options=ReadOptions(encoding=options.encoding))
        column = modality.columns[0]
        table = sidecars.joined_table(root, listing, column, options, plain, folders.class_of)
        if table:
            as_listed = options.model_copy(update={"kind": kind, "image_column": None})
            return replace(table_source(table, root / "*", as_listed), skipped=listing.skipped)
    return folders.open_folder(root, options, listing, kind)


def _refuse_empty(path: Path) -> None:
    if not path.stat().st_size:
        raise InvalidInput(f"{path} is empty. Check that it was copied in full.")
