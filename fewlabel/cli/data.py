"""Commands on a project's items."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.console import ConsoleProgress, say, show, table
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFolder,
    TaskName,
    open_project,
)
from fewlabel.cli.scoring import acceptance_table
from fewlabel_models.errors import InvalidInput

if TYPE_CHECKING:
    from fewlabel_store.files.sources.records import ReadOptions


def add(
    path: Annotated[Path, Argument(help="A table, a folder, an archive or a .npy file.")],
    project: ProjectFolder = DEFAULT_PROJECT,
    text_columns: options.TextColumns = None,
    label_columns: Annotated[
        list[str] | None,
        Option("--label-column", help="The label's column. Repeat it for a task for each."),
    ] = None,
    label_separator: options.LabelSeparator = None,
    tag_columns: options.TagColumns = None,
    blank_is_none: Annotated[
        bool, Option("--blank-is-none", help="A row with no tag is answered so, not unlabeled.")
    ] = False,
    machine: Annotated[
        str | None, Option(help="The model, rule or system that gave the labels, if no person did.")
    ] = None,
    id_column: options.IdColumn = None,
    group_column: Annotated[
        str | None, Option(help="Items that share its value are reserved together or not at all.")
    ] = None,
    image_column: options.ImageColumn = None,
    numeric: options.Numeric = False,
    encoding: options.Encoding = None,
    within: options.Within = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the first rows are read. Adds nothing.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="A corrected file: replace imported labels and metadata.")
    ] = False,
    split: Annotated[
        Literal["validation", "test"] | None, Option(help="Declare a labeled random sample.")
    ] = None,
    pretrain_only: Annotated[
        bool, Option("--pretrain-only", help="Shape the encoder only; never queue these items.")
    ] = False,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Import items, labeled or not. Creates the project if needed."""
    reading = options.read_options(locals())
    from fewlabel_store.items.file_import import add_path

    if split and pretrain_only:
        raise InvalidInput("--pretrain-only items belong to no --split. Pass one of the two.")
    if dry_run:
        return _preview(project, path, reading, task, label_columns or (), as_json)
    report = add_path(
        project,
        path,
        reading,
        split="pretrain" if pretrain_only else split,
        task=task,
        label_columns=label_columns or (),
        replace=replace,
        progress=ConsoleProgress(),
    )
    for note in report.notes:
        say(note)
    text = (
        f"Read {report.read}: {report.added} added, {report.duplicates} duplicates, "
        f"{report.rejected} rejected. {report.labeled} labels stored."
    )
    if report.replaced:
        text += f" {report.replaced} labels replaced."
    if report.machine_labeled:
        text += f" {report.machine_labeled} machine labels stored."
    if report.details:
        text += f"\nRejected rows, label conflicts and skipped paths: {report.details}"
    show(asdict(report), text, as_json)


def _preview(
    project: Path,
    path: Path,
    reading: "ReadOptions",
    task: str | None,
    labels: Sequence[str],
    as_json: bool,
) -> None:
    from fewlabel_store.items.import_preview import preview_path

    found = preview_path(project, path, reading, task, labels)
    rows = ((e["where"], " ".join(e["input"].split())[:60], e["label"]) for e in found.items)
    text = found.problem or "\n".join([table(["Where", "Input", "Label"], rows), *found.notes])
    show(asdict(found), text, as_json)


def status(
    project: ProjectFolder = DEFAULT_PROJECT, task: TaskName = None, as_json: AsJson = False
) -> None:
    """Show counts of items and labels, the classes and the served model."""
    from fewlabel_learning.status import status

    found = status(open_project(project).task(task))
    names = ", ".join(found.classes[:10]) + (", ..." if len(found.classes) > 10 else "")
    model = found.model_version or "none yet; run `fewlabel train`"
    if found.rollback_held:
        model += " (held by a rollback)"
    elif found.refit_pending:
        model += " (labels or items have changed since; `serve` or `train` refits it)"
    lines = [
        f"Items    {found.items} ({found.reserved} reserved, {found.pretrain_only} more "
        "for pretraining only)",
        f"Labeled  {found.labeled} ({found.training_labels} training, {found.validation_labels} "
        f"validation, {found.test_labels} test; {found.none_of_these} none of these, "
        f"{found.disputed} disputed)",
        f"Classes  {len(found.classes)}: {names}",
        f"Model    {model}",
    ]
    if task or found.task_kind == "tags":
        lines.insert(0, f"Task     {found.task} ({found.task_kind})")
    if found.machine_labels:
        lines.append(f"Machines {found.machine_labels} labels; see `fewlabel sources list`")
    if choice := found.encoder:
        lines.append(f"Encoder  {choice.backbone}. {choice.reason}")
    if promise := found.promise:
        lines.append(f"Promise  {promise.summary}")
        lines += [f"\n{acceptance_table(promise)}"] * bool(promise.audited)
    show(found.model_dump(), "\n".join(lines), as_json)


def export(
    output: options.Output,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Write every item with its human label or, marked as such, a machine's or a pseudo-label.

    It has columns for every task, unless --task names one.
    """
    from fewlabel_learning.batch.item_export import export_items
    from fewlabel_learning.versions.served_tasks import ServedTasks

    served = ServedTasks(open_project(project))
    count = export_items(
        [served.ready(task)] if task else served.every(), output, ConsoleProgress()
    )
    show({"items": count, "output": str(output)}, f"Wrote {count} items to {output}.", as_json)


def delete(
    ids: list[str], project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False
) -> None:
    """Erase items, with their labels and vectors."""
    from fewlabel_store.items.erasure import delete_items

    count = delete_items(open_project(project), ids)
    show({"deleted": count}, f"Deleted {count} items.", as_json)


def backup(folder: Path, project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Copy the project to FOLDER, even while it is being served. The copy is a project."""
    from fewlabel_learning.backup import back_up

    back_up(open_project(project), folder)
    show({"backup": str(folder)}, f"Copied the project to {folder}.", as_json)


def move_to_postgres(project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Move the project's store into the empty database at FEWLABEL_DATABASE_URL."""
    from fewlabel_store.database import transfer
    from fewlabel_store.database.pairing import URL_VARIABLE, configured_url

    if (url := configured_url()) is None:
        raise InvalidInput(
            f"Name the database first: set {URL_VARIABLE} to postgresql://USER:PASSWORD@HOST/NAME."
        )
    moved = transfer.move_to_postgres(project, url, ConsoleProgress())
    text = (
        f"Moved {moved.rows['items']} items and {moved.rows['labels']} entries of label history "
        f"to {moved.database}. Keep {URL_VARIABLE} set, and keep the folder: it holds the models."
    )
    show(asdict(moved), text, as_json)
