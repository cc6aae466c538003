"""Commands on model versions."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fewlabel.cli.console import ConsoleProgress, show, table
from fewlabel.cli.options import DEFAULT_PROJECT, AsJson, ProjectFolder, open_project

if TYPE_CHECKING:
    from fewlabel_learning.versions.registry import Registry

models = typer.Typer(help="List, switch, export and delete models.", no_args_is_help=True)


def _registry(project: Path) -> "Registry":
    from fewlabel_learning.versions.registry import Registry

    return Registry(open_project(project))


@models.command("list")
def list_models(project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Show the stored versions. A star marks the served one."""
    from fewlabel_learning.versions.listing import listing

    registry = _registry(project)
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
    version: str, project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False
) -> None:
    """Serve VERSION, and lift any rollback."""
    state = _registry(project).promote(version, ConsoleProgress())
    show({"model_version": state.current, "held": False}, state.reason, as_json)


@models.command()
def rollback(
    version: Annotated[str | None, Argument(help="The previous one by default.")] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Serve an earlier version, and hold it until `resume` or `promote`."""
    state = _registry(project).roll_back(version, ConsoleProgress())
    show({"model_version": state.current, "held": True}, state.reason, as_json)


@models.command()
def resume(project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Lift a rollback, and refit on today's labels."""
    from fewlabel_learning.versions.refits import refit
    from fewlabel_learning.versions.served import ServedModel

    served = ServedModel(open_project(project))
    served.registry.resume()
    outcome = refit(served)
    show(dict(outcome), f"Serving {outcome.model_version}. {outcome.reason}", as_json)


@models.command()
def export(
    folder: Path,
    version: Annotated[str | None, Option(help="The served one by default.")] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Copy a version to FOLDER, as a bundle that needs no project."""
    name = _registry(project).export(folder, version)
    show({"model_version": name, "bundle": str(folder)}, f"Wrote {name} to {folder}.", as_json)


@models.command()
def delete(
    versions: list[str], project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False
) -> None:
    """Remove stored versions for good."""
    _registry(project).delete(versions)
    show({"deleted": versions}, f"Deleted {', '.join(versions)}.", as_json)
