"""Commands on model versions."""

from dataclasses import asdict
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

models = typer.Typer(help="List, switch, export and delete models.", no_args_is_help=True)


@models.command("list")
def list_models(
    project: ProjectFolder = DEFAULT_PROJECT, task: TaskName = None, as_json: AsJson = False
) -> None:
    """Show the stored versions. A star marks the served one."""
    from fewlabel_learning.versions.listing import listing

    registry = open_registry(project, task)
    state, found = registry.serving(), listing(registry)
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
        for each in found
    )
    text = table(["Version", "Made by", "Created", "Encoder", "Labels", "Validation"], rows)
    result = {"model_version": state.current, "held": state.held, "reason": state.reason}
    show(result | {"versions": list(map(asdict, found))}, f"{text}\n{state.reason}", as_json)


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
