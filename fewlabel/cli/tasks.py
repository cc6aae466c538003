"""Commands on a project's tasks."""

from typing import Annotated

import typer
from typer import Argument, Option

from fewlabel.cli.console import say, show, table
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFolder,
    TaskName,
    open_project,
    open_registry,
    open_served,
)

tasks = typer.Typer(help="List, add, set, rename and remove tasks.", no_args_is_help=True)


@tasks.command("list")
def list_tasks(project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Show each question that is asked about the items."""
    from fewlabel_store.labels.tasks import summaries

    found = summaries(open_project(project))
    rows = ((each.name, each.kind, f"{100 * each.target_precision:g}%") for each in found)
    text = table(["Task", "Kind", "Target precision"], rows)
    show({"tasks": [each.model_dump() for each in found]}, text, as_json)


@tasks.command("add")
def add_task(
    name: str,
    multi_label: Annotated[
        bool, Option("--multi-label", help="An item has any number of tags, not one class.")
    ] = False,
    project: ProjectFolder = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Ask another question about the same items. It needs no `train` of its own."""
    from fewlabel_store.labels.tasks import add

    add(open_project(project, create=True), name, "tags" if multi_label else "class")
    open_served(project, name)
    list_tasks(project, as_json)


@tasks.command("set")
def set_task(
    name: Annotated[str | None, Argument(help="The same as --task.")] = None,
    target_precision: Annotated[
        float | None, Option(help="The share of accepted answers that must be right, such as 0.95.")
    ] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Change a task's settings, and refit its head. The encoder stays."""
    from fewlabel_learning.versions.refits import refit

    served = open_served(project, name or task)
    if target_precision is not None:
        served.task.set_target_precision(target_precision)
        if served.registry.serving().current:
            outcome = refit(served)
            say(f"Serving {outcome.model_version}. {outcome.reason}")
    list_tasks(project, as_json)


@tasks.command("rename")
def rename_task(
    old: str, new: str, project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False
) -> None:
    """Rename a task. Requests must use the new name from then on."""
    open_registry(project, old).rename_task(new)
    list_tasks(project, as_json)


@tasks.command("remove")
def remove_task(
    name: str, project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False
) -> None:
    """Erase a task with its classes, answers and versions. The items stay."""
    open_registry(project, name).remove_task()
    list_tasks(project, as_json)
