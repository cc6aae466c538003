"""Commands on model versions."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fewlabel.cli.console import ConsoleProgress, show, table
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFolder,
    TaskName,
    open_registry,
    open_served,
)

models = typer.Typer(help="List, compare, switch, export and delete models.", no_args_is_help=True)


@models.command("list")
def list_models(
    project: ProjectFolder = DEFAULT_PROJECT, task: TaskName = None, as_json: AsJson = False
) -> None:
    """Show the stored versions. A star marks the served one."""
    from fewlabel_learning.versions.listing import listing

    found = listing(open_registry(project, task))
    rows = (
        (
            f"{each.version}{' *' * each.served}",
            each.trigger,
            each.created_at,
            each.encoder_version,
            each.training_labels,
            "unmeasured"
            if each.validation_accuracy is None
            else f"{each.validation_accuracy:.1%} of {each.validation_labels}",
        )
        for each in found.versions
    )
    text = table(["Version", "Made by", "Created", "Encoder", "Labels", "Validation"], rows)
    lines = [text, found.reason]
    if each := found.shadow:
        counts = f"it differed on {each.differed} of {each.compared} inputs"
        lines.append(f"{each.version} runs in shadow on {each.share:.0%} of the traffic: {counts}.")
    show(found.model_dump(), "\n".join(lines), as_json)


@models.command()
def compare(
    first: str,
    second: str,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Show what SECOND gains over FIRST on the audit's answers, and where the two differ."""
    from fewlabel_learning.evaluation.version_comparison import compare_versions

    served = open_served(project, task).current()
    found = compare_versions(served.other(first), served.other(second), ConsoleProgress())
    classes = [
        (e.name or "None of these", e.items, f"{e.first:.0%}", f"{e.second:.0%}")
        for e in found.by_class
        if e.gain
    ]
    changes = [(" ".join((e.text or e.id).split())[:60], e.first, e.second) for e in found.examples]
    parts = [found.summary]
    parts += [table(["Class", "Audit items", first, second], classes)] * bool(classes)
    parts += [table(["Item", first, second], changes)] * bool(changes)
    show(found.model_dump(), "\n\n".join(parts), as_json)


@models.command()
def shadow(
    version: Annotated[str | None, Argument(help="Leave it out to stop.")] = None,
    share: Annotated[float, Option(help="Of the traffic.")] = 0.1,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Have VERSION answer some live traffic too, unseen. `list` says how often it differs."""
    open_registry(project, task).set_shadow(version, share)
    list_models(project, task, as_json)


@models.command()
def promote(
    version: str,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Serve VERSION, and lift any rollback."""
    state = open_registry(project, task).promote(version, ConsoleProgress())
    show({"model_version": state.current, "held": False}, state.reason, as_json)


@models.command()
def rollback(
    version: Annotated[str | None, Argument(help="The previous one by default.")] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Serve an earlier version, and hold it until `resume` or `promote`."""
    state = open_registry(project, task).roll_back(version, ConsoleProgress())
    show({"model_version": state.current, "held": True}, state.reason, as_json)


@models.command()
def resume(
    project: ProjectFolder = DEFAULT_PROJECT, task: TaskName = None, as_json: AsJson = False
) -> None:
    """Lift a rollback, and refit on today's labels."""
    from fewlabel_learning.versions.refits import refit

    served = open_served(project, task)
    served.registry.resume()
    outcome = refit(served)
    show(dict(outcome), f"Serving {outcome.model_version}. {outcome.reason}", as_json)


@models.command()
def export(
    folder: Path,
    version: Annotated[str | None, Option(help="The served one by default.")] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Copy what is served to FOLDER, as a bundle that needs no project.

    It holds every task, unless --task or --version names one.
    """
    from fewlabel_learning.versions.export import export_bundle

    every_task = task is None and version is None
    name = export_bundle(open_registry(project, task), folder, version, every_task=every_task)
    show({"model_version": name, "bundle": str(folder)}, f"Wrote {name} to {folder}.", as_json)


@models.command()
def delete(
    versions: list[str],
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Remove stored versions for good."""
    open_registry(project, task).delete(versions)
    show({"deleted": versions}, f"Deleted {', '.join(versions)}.", as_json)
