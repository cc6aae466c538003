"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from fewlabel_learning.versions.registry import Registry
    from fewlabel_learning.versions.served import ServedModel
    from fewlabel_store.files.sources.records import ReadOptions
    from fewlabel_store.project import Project

DEFAULT_PROJECT = Path("fewlabel-project")

ProjectFolder = Annotated[
    Path, Option("--project", "-p", envvar="FEWLABEL_PROJECT", help="The project's folder.")
]
BundleFolder = Annotated[
    Path | None, Option("--bundle", help="Use this model bundle, with no project.")
]
TaskName = Annotated[
    str | None, Option("--task", envvar="FEWLABEL_TASK", help="The first task by default.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Output = Annotated[Path, Option("--output", "-o", help="A .csv, .jsonl, .parquet or .xlsx file.")]
Backbone = Annotated[
    str | None,
    Option(help="A Hugging Face name or folder, or 'none' to learn from the pool alone."),
]

TextColumns = Annotated[
    list[str] | None, Option("--text-column", help="The text's column. Repeat to join several.")
]
LabelColumn = Annotated[str | None, Option(help="The label's column.")]
LabelSeparator = Annotated[
    str | None, Option(help="What joins several tags in a cell, or 'none' if each is one name.")
]
TagColumns = Annotated[
    list[str] | None, Option("--tag-column", help="A column of yes or no. Repeat for each tag.")
]
IdColumn = Annotated[str | None, Option(help="The id's column, or 'none'.")]
ImageColumn = Annotated[
    str | None, Option("--image-column", "--audio-column", help="A column of paths to files.")
]
Within = Annotated[Path | None, Option(help="Refuse listed paths that lead outside this folder.")]
Numeric = Annotated[bool, Option("--numeric", help="Read the numeric columns as one vector.")]
Encoding = Annotated[str | None, Option(help="The file's encoding, when it is ambiguous.")]


def open_project(folder: Path, *, create: bool = False) -> "Project":
    from fewlabel_store.project import Project

    return Project(folder, create=create)


def open_registry(folder: Path, task: str | None) -> "Registry":
    from fewlabel_learning.versions.registry import Registry

    project = open_project(folder)
    return Registry(project, project.task(task))


def open_served(folder: Path, task: str | None) -> "ServedModel":
    from fewlabel_learning.versions.served_tasks import ServedTasks

    return ServedTasks(open_project(folder)).ready(task)


def read_options(arguments: dict[str, Any]) -> "ReadOptions":
    """The reading options among a command's arguments."""
    from fewlabel_store.files.sources.records import ReadOptions

    known = ReadOptions.model_fields
    return ReadOptions(**{k: v for k, v in arguments.items() if k in known and v is not None})
