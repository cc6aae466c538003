"""Commands on a project's tasks."""

from typing import Annotated

import typer
from typer import Option

from fewlabel.cli.console import say, show, table
from fewlabel.cli.options import DEFAULT_PROJECT, AsJson, ProjectFolder, open_project

tasks = typer.Typer(help="List tasks, and set their target precision.", no_args_is_help=True)


@tasks.command("list")
def list_tasks(project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Show each question that is asked about the items."""
    from fewlabel_store.labels.tasks import summaries

    found = summaries(open_project(project))
    rows = ((each.name, each.kind, f"{100 * each.target_precision:g}%") for each in found)
    text = table(["Task", "Kind", "Target precision"], rows)
    show({"tasks": [each.model_dump() for each in found]}, text, as_json)


@tasks.command("set")
def set_task(
    target_precision: Annotated[
        float | None, Option(help="The share of accepted answers that must be right, such as 0.95.")
    ] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Change a task's settings, and refit its head. The encoder stays."""
    from fewlabel_learning.versions.refits import refit
    from fewlabel_learning.versions.served import ServedModel

    served = ServedModel(open_project(project))
    if target_precision is not None:
        served.task.set_target_precision(target_precision)
        if served.registry.serving().current:
            outcome = refit(served)
            say(f"Serving {outcome.model_version}. {outcome.reason}")
    list_tasks(project, as_json)
