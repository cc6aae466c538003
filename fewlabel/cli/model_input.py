"""A model together with a file for it to read."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.cli.options import open_served

if TYPE_CHECKING:
    from fewlabel_models.runtime.bundle import Bundle
    from fewlabel_store.files.sources.records import ReadOptions, Source
    from fewlabel_store.labels.tasks import Task


def open_model_input(
    path: Path,
    reading: "ReadOptions",
    project_folder: Path,
    bundle_folder: Path | None,
    name: str | None = None,
) -> tuple["Bundle", "Source", "Task | None"]:
    """The bundle named, else the project's served one; and `path`, read as that model's input."""
    from fewlabel_models.runtime.bundle import load_tasks, of_task
    from fewlabel_store.files.sources import open_source

    task = None
    if bundle_folder is None:
        registry = open_served(project_folder, name).registry
        bundle, task = registry.bundle(), registry.task
    else:
        bundle = of_task(load_tasks(bundle_folder), name)
    known: dict[str, Any] = {
        "kind": bundle.kind,
        "vector_columns": tuple(bundle.manifest.vector_columns),
        "task_kind": bundle.manifest.task_kind,
        "blank_is_none": True,
        "exclude": (project_folder,),
    }
    return bundle, open_source(path, reading.model_copy(update=known)), task
