"""A model together with a file for it to read."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.cli.options import open_project

if TYPE_CHECKING:
    from fewlabel_models.runtime.bundle import Bundle
    from fewlabel_store.files.sources.records import ReadOptions, Source
    from fewlabel_store.project import Project


def open_model_input(
    path: Path, reading: "ReadOptions", project_folder: Path, bundle_folder: Path | None
) -> tuple["Bundle", "Source", "Project | None"]:
    """The bundle named, else the project's served one; and `path`, read as that model's input."""
    from fewlabel_learning.versions.registry import Registry
    from fewlabel_models.runtime.bundle import Bundle
    from fewlabel_store.files.sources import open_source

    project = None
    if bundle_folder is None:
        project = open_project(project_folder)
        bundle = Registry(project).bundle()
    else:
        bundle = Bundle.load(bundle_folder)
    known: dict[str, Any] = {
        "kind": bundle.kind,
        "vector_columns": tuple(bundle.manifest.vector_columns),
        "exclude": (project_folder,),
    }
    return bundle, open_source(path, reading.model_copy(update=known)), project
