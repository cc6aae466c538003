"""Every item with its label. A pseudo-label is never passed off as a person's.

A blank label with a source is "none of these". The last columns let `add` restore the audit.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.files.sinks import write_rows
from fewlabel_store.files.sources.records import Placement
from fewlabel_store.items import catalog
from fewlabel_store.items.placements import placements
from fewlabel_store.project import Project


def export_items(project: Project, path: Path, progress: Progress = SILENT) -> int:
    modality = modality_of(project.kind)
    content = {"text": str} if modality.reads_words else {"path": str} if modality.is_file else {}
    columns: dict[str, type] = {"id": str, **content, "label": str, "source": str}
    columns |= {"annotator": str, "confidence": float, "model_version": str}
    columns |= {"group": str, "split": str, "blind": bool}
    columns |= {"audit_chance": float, "draw": float, "reserve_share": float}
    return write_rows(path, _rows(project, progress), columns)


def _rows(project: Project, progress: Progress) -> Iterator[dict[str, Any]]:
    model = ServedModel(project).current() if Registry(project).serving().current else None
    if model is not None and model.bundle.head is not None:
        model.lineup.embed_all(progress)
    task, in_pool = project.task(), Placement()
    placed = placements(task)
    for page in catalog.pages(task):
        unanswered = np.array([item.row for item in page if item.answer is None], np.int64)
        guesses = model.pseudo_labels(unanswered) if model else {}
        for item in page:
            row: dict[str, Any] = {"id": item.id, "text": item.text, "path": item.path}
            row |= {"group": item.group, **vars(placed.get(item.row, in_pool))}
            if answer := item.answer:
                row |= {"label": answer.label, "source": "human", "annotator": answer.annotator}
            elif model and item.row in guesses:
                guess, confidence = guesses[item.row]
                row |= {
                    "label": guess.label,
                    "source": "pseudo",
                    "confidence": round(confidence, 6),
                }
                row["model_version"] = model.bundle.version
            yield row
