"""Predicting or embedding a whole file or folder. Each row read is a row written, in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_learning.embedding.embedded_source import Embedded, embed_source
from fewlabel_learning.embedding.engines import LOCAL, Engine, Threads
from fewlabel_models.atomic import staged
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Reasons
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.predictions import TagPrediction, predictions
from fewlabel_store.files.own_columns import carried
from fewlabel_store.files.sinks import Columns, Rows, write_rows
from fewlabel_store.files.sources.records import Record, Rejected, Source
from fewlabel_store.files.sources.tables import column_key

# Not `label`: `fewlabel add` would take a column of that name for a person's labels.
_PREDICTION: Columns = {
    "predicted_label": str,
    "confidence": float,
    "accepted": bool,
    "unfamiliar": bool,
    "truncated": bool,
    "model_version": str,
    "none": float,
}
_TAGS: Columns = {"predicted_labels": list[str]} | {
    name: kind for name, kind in _PREDICTION.items() if name not in ("predicted_label", "none")
}
_EMBEDDING: Columns = {"truncated": bool, "encoder_version": str}
_SHOWN = 5


@dataclass
class BatchReport:
    """`rows` counts the `unreadable` ones too. `rows_file` describes the rows of a .npy output."""

    output: str
    model_version: str
    encoder_version: str
    rows: int = 0
    unreadable: int = 0
    truncated: int = 0
    skipped: int = 0
    rows_file: str | None = None
    notes: list[str] = field(default_factory=list)


def predict_file(
    bundle: Bundle,
    source: Source,
    path: Path,
    output: Path,
    progress: Progress = SILENT,
    engine: Engine = LOCAL,
    explain: Callable[[list[Input]], list[Reasons]] | None = None,
) -> BatchReport:
    """`source` is `path`, opened."""
    bundle.require_head()
    here = isinstance(engine, Threads)  # Another machine loads the encoder alone.

    def answer(chunk: Embedded) -> Rows:
        inputs = [each.input for each in chunk.entries if isinstance(each, Record)]
        found = bundle.classify(chunk.vectors if here else bundle.as_served(inputs, chunk.vectors))
        reasons = iter(explain(inputs) if explain else ())
        for each in predictions(bundle.manifest.classes, found, chunk.truncated, top_k=1):
            row = vars(each) | {
                "confidence": round(each.confidence, 6),
                "model_version": bundle.version,
            }
            if why := next(reasons, None):
                row["words"] = [word.word for word in why.words if word.weight > 0]
                row["nearest"] = [item.id for item in why.nearest]
            if isinstance(each, TagPrediction):
                yield row | {"predicted_labels": each.labels}
            else:
                yield row | {"predicted_label": each.label, "none": round(each.none, 6)}

    columns = _TAGS if bundle.manifest.task_kind == "tags" else _PREDICTION
    columns = columns | ({"words": list[str], "nearest": list[str]} if explain else {})
    job = _Job(bundle, source, path, output)
    chunks = embed_source(bundle.reader if here else bundle.encoder, source, progress, engine)
    job.write(output, chunks, columns, answer)
    return job.report


def embed_file(
    bundle: Bundle,
    source: Source,
    path: Path,
    output: Path,
    progress: Progress = SILENT,
    engine: Engine = LOCAL,
) -> BatchReport:
    """A .npy `output` holds the vectors alone; a CSV beside it says what each row is."""
    version = bundle.manifest.encoder_version

    def answer(chunk: Embedded) -> Rows:
        for vector, truncated in zip(chunk.vectors, chunk.truncated, strict=True):
            yield {"embedding": vector, "truncated": truncated, "encoder_version": version}

    job = _Job(bundle, source, path, output)
    chunks = embed_source(bundle.embedder, source, progress, engine)
    if output.suffix.lower() != ".npy":
        job.write(output, chunks, {"embedding": list} | _EMBEDDING, answer)
        return job.report
    rows_file = _checked_output(output.with_suffix(".rows.csv"), path)
    with staged(output) as draft:
        saved = _saving(chunks, draft, bundle.embedder.spec.dimensions)
        job.write(rows_file, saved, _EMBEDDING, answer)
    job.report.rows_file = str(rows_file)
    return job.report


class _Job:
    def __init__(self, bundle: Bundle, source: Source, path: Path, output: Path) -> None:
        self._source, self._path = source, path
        self.report = BatchReport(
            str(_checked_output(output, path)),
            bundle.version,
            bundle.manifest.encoder_version,
            skipped=len(source.skipped),
            notes=list(source.notes),
        )

    def write(
        self,
        output: Path,
        chunks: Iterable[Embedded],
        added: Columns,
        answer: Callable[[Embedded], Rows],
    ) -> None:
        """Write the user's columns, then the `added` ones from `answer`, then `error`."""
        own, report = carried(self._source, self._path, output), self.report
        added = added | {"error": str}
        names = {name: self._free_name(name, own.columns) for name in added}

        def rows() -> Rows:
            for chunk in chunks:
                answers = answer(chunk)
                report.rows += len(chunk.entries)
                report.truncated += sum(chunk.truncated)
                for entry in chunk.entries:
                    ours = self._failure(entry) if isinstance(entry, Rejected) else next(answers)
                    yield own.next_row(entry) | {names[name]: ours.get(name) for name in added}
            if 0 < report.unreadable == report.rows:
                raise InvalidInput(" ".join([f"{self._path} has no usable item.", *report.notes]))

        write_rows(output, rows(), own.columns | {names[name]: added[name] for name in added})

    def _failure(self, entry: Rejected) -> dict[str, Any]:
        reason = f"{entry.where}: {entry.reason}"
        self.report.unreadable += 1
        if self.report.unreadable <= _SHOWN:
            self.report.notes.append(reason)
        return {"error": reason}

    def _free_name(self, wanted: str, own: Columns) -> str:
        name, taken = wanted, set(map(column_key, own))
        while column_key(name) in taken:
            name = f"fewlabel_{name}"
        if name != wanted:
            self.report.notes.append(f"Your column {wanted!r} is kept; the new one is {name!r}.")
        return name


def _checked_output(output: Path, path: Path) -> Path:
    if output.is_dir():
        raise InvalidInput(f"{output} is a folder. Name a file to write.")
    if output.exists() and output.samefile(path):
        raise InvalidInput(f"Writing {output} would overwrite the input. Name another --output.")
    return output


def _saving(chunks: Iterable[Embedded], target: Path, dimensions: int) -> Iterator[Embedded]:
    """Pass `chunks` on, writing them as a float32 matrix in which an unreadable row is NaN."""
    with target.open("wb") as file:

        def write_header(rows: int) -> None:
            """NumPy pads a header so that the row count can grow in place."""
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, dimensions)}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        write_header(count := 0)
        for chunk in chunks:
            block = np.full((len(chunk.entries), dimensions), np.nan, "<f4")
            block[[not isinstance(each, Rejected) for each in chunk.entries]] = chunk.vectors
            file.write(block.tobytes())
            count += len(block)
            yield chunk
        write_header(count)
