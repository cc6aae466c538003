"""Every item with its label. A pseudo-label is never passed off as a person's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.files.sinks import write_rows
from fewlabel_store.items import catalog
from fewlabel_store.project import Project


def export_items(project: Project, path: Path, progress: Progress = SILENT) -> int:
    content = {"text": {"text": str}, "image": {"path": str}, "vector": {}}[project.kind]
    columns: dict[str, type] = {"id": str, **content, "label": str, "source": str}
    columns |= {"annotator": str, "confidence": float, "model_version": str}
    return write_rows(path, _rows(project, progress), columns)


def _rows(project: Project, progress: Progress) -> Iterator[dict[str, Any]]:
    model = ServedModel(project).current() if Registry(project).serving().current else None
    if model is not None and model.bundle.head is not None:
        model.workspace.embed_all(progress)
    for page in catalog.pages(project):
        unanswered = np.array([item.row for item in page if not item.answered], np.int64)
        guesses = model.pseudo_labels(unanswered) if model else {}
        for item in page:
            row: dict[str, Any] = {"id": item.id, "text": item.text, "path": item.path}
            if item.answered:
                row |= {"label": item.label, "source": "human", "annotator": item.annotator}
            elif model and item.row in guesses:
                label, confidence = guesses[item.row]
                row |= {"label": label, "source": "pseudo", "confidence": round(confidence, 6)}
                row["model_version"] = model.bundle.version
            yield row
