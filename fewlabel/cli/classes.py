"""Commands on a project's classes."""

from typing import Annotated

import typer
from typer import Option

from fewlabel.cli.console import show, table
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFolder,
    TaskName,
    open_project,
)
from fewlabel_models.errors import InvalidInput

classes = typer.Typer(
    help="List, add, rename, merge, delete and lock classes.", no_args_is_help=True
)


@classes.command("list")
def list_classes(
    project: ProjectFolder = DEFAULT_PROJECT, task: TaskName = None, as_json: AsJson = False
) -> None:
    """Show each class and its number of labels."""
    from fewlabel_store.labels.classes import summaries

    found = summaries(open_project(project).task(task))
    rows = ((each.name, each.labeled, each.description or "") for each in found)
    result = {"classes": [each.name for each in found], "details": list(map(dict, found))}
    show(result, table(["Class", "Labels", "Description"], rows), as_json)


@classes.command("add")
def add_classes(
    names: list[str],
    description: Annotated[
        str | None, Option(help="What belongs in the class. '' clears it.")
    ] = None,
    topic: Annotated[str | None, Option(help="A topic's id. Its members become hints.")] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Declare classes. Their names let the model predict before the first label."""
    from fewlabel_store.labels.classes import declare

    if (description or topic) and len(names) > 1:
        raise InvalidInput("A description or topic belongs to one class. Add them one by one.")
    if topic:
        from fewlabel_learning.discovery.topics import adopt

        adopt(open_project(project).task(task), topic, names[0], description)
    else:
        declare(open_project(project, create=True).task(task), names, description)
    list_classes(project, task, as_json)


@classes.command("rename")
def rename_class(
    old: str,
    new: str,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Rename a class. Labels sent under the old name still reach it."""
    from fewlabel_store.labels.classes import rename

    rename(open_project(project).task(task), old, new)
    list_classes(project, task, as_json)


@classes.command("merge")
def merge_class(
    source: str,
    target: str,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Move every label of SOURCE to TARGET."""
    from fewlabel_store.labels.history import merge_classes

    merge_classes(open_project(project).task(task), source, target)
    list_classes(project, task, as_json)


@classes.command("delete")
def delete_class(
    name: str,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Remove a class. Its items are unlabeled again; a tag is just taken off them."""
    from fewlabel_store.labels import history

    history.delete_class(open_project(project).task(task), name)
    list_classes(project, task, as_json)


@classes.command("unlock", help="Let a label with a new name make a class again.")
@classes.command("lock", help="Refuse labels whose name is no class, and say the nearest.")
def lock_classes(
    context: typer.Context,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    from fewlabel_store.labels.classes import lock

    lock(open_project(project).task(task), context.info_name == "lock")
    list_classes(project, task, as_json)
