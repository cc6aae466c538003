"""Commands that pass a file or folder through a model."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.clusters import RayAddress, open_engine
from fewlabel.cli.console import ConsoleProgress, say, show
from fewlabel.cli.model_input import open_model_input
from fewlabel.cli.options import DEFAULT_PROJECT, AsJson, ProjectFolder, TaskName

if TYPE_CHECKING:
    from fewlabel_learning.batch.batch_files import BatchReport

Inputs = Annotated[Path, Argument(help="Anything that `add` reads.")]


def predict(
    path: Inputs,
    output: options.Output,
    project: ProjectFolder = DEFAULT_PROJECT,
    bundle: options.BundleFolder = None,
    text_columns: options.TextColumns = None,
    id_column: options.IdColumn = None,
    image_column: options.ImageColumn = None,
    encoding: options.Encoding = None,
    within: options.Within = None,
    reasons: Annotated[
        bool, Option("--reasons", help="Add the telling words and the nearest labeled items.")
    ] = False,
    ray: RayAddress = None,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Classify every row or image, keeping your columns beside the predictions."""
    reading = options.read_options(locals() | {"labels": False})
    from fewlabel_learning.batch.batch_files import predict_file
    from fewlabel_learning.evaluation.reasons import reasons_for

    model, source, _ = open_model_input(path, reading, project, bundle, task)
    served = options.open_served(project, task).current() if reasons and not bundle else None
    explain = partial(reasons_for, model, model=served) if reasons else None
    with open_engine(ray) as engine:
        report = predict_file(model, source, path, output, ConsoleProgress(), engine, explain)
    _show(report, as_json)


def embed(
    path: Inputs,
    output: Annotated[
        Path, Option("--output", "-o", help="A .csv, .jsonl, .parquet or .npy file.")
    ],
    project: ProjectFolder = DEFAULT_PROJECT,
    bundle: options.BundleFolder = None,
    text_columns: options.TextColumns = None,
    id_column: options.IdColumn = None,
    image_column: options.ImageColumn = None,
    encoding: options.Encoding = None,
    ray: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Embed every row or image, keeping your columns beside the vectors."""
    reading = options.read_options(locals() | {"labels": False})
    from fewlabel_learning.batch.batch_files import embed_file

    model, source, _ = open_model_input(path, reading, project, bundle)
    with open_engine(ray) as engine:
        report = embed_file(model, source, path, output, ConsoleProgress(), engine)
    _show(report, as_json)


def _show(report: "BatchReport", as_json: bool) -> None:
    for note in report.notes:
        say(note)
    lines = [f"Wrote {report.rows} rows to {report.output}, with model {report.model_version}."]
    if report.rows_file:
        lines.append(f"{report.rows_file} says what each row is.")
    if report.unreadable:
        lines.append(f"{report.unreadable} could not be read; the error column says why.")
    if report.truncated:
        lines.append(f"{report.truncated} texts were longer than the encoder reads.")
    if report.skipped:
        lines.append(f"{report.skipped} paths were hidden or of another kind, and have no row.")
    show(asdict(report), "\n".join(lines), as_json)
