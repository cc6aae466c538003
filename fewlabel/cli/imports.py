"""Commands on what `add` has imported."""

from typing import Annotated

import typer
from typer import Argument, Option

from fewlabel.cli.console import show, table
from fewlabel.cli.options import DEFAULT_PROJECT, AsJson, ProjectFolder, open_project
from fewlabel_models.errors import NotFound

imports = typer.Typer(help="List imports, and take one back.", no_args_is_help=True)


@imports.command("list")
def list_imports(project: ProjectFolder = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Show each `add`, with the items and labels that it brought."""
    from fewlabel_store.items.imports import listing

    found = [dict(each) for each in listing(open_project(project))]
    text = table(["Id", "File", "Added", "Items", "Labels"], ([*each.values()] for each in found))
    show({"imports": found}, text, as_json)


@imports.command()
def undo(
    number: Annotated[int | None, Argument(metavar="ID", help="The latest by default.")] = None,
    force: Annotated[bool, Option("--force", help="Even if its items were labeled since.")] = False,
    project: ProjectFolder = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Erase the items that an import added, and undo the labels that it gave."""
    from fewlabel_store.items.imports import listing, take_back

    opened = open_project(project)
    if not (found := listing(opened)):
        raise NotFound("There is no import to take back.")
    gone = take_back(opened, found[-1].id if number is None else number, force=force)
    show(dict(gone), f"Took back {gone.name}: {gone.items} items, {gone.labels} labels.", as_json)
