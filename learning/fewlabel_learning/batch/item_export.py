"""The user's table with our answers beside it. A model's label is never passed off as a person's.

A blank label with a source is "none of these". The last columns let `add` restore the audit.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.files.sinks import write_rows
from fewlabel_store.files.sources.exported_tasks import TASK_COLUMNS
from fewlabel_store.files.sources.records import Placement
from fewlabel_store.items import catalog
from fewlabel_store.items.catalog import Item
from fewlabel_store.items.own_table import OwnTable
from fewlabel_store.items.placements import placements
from fewlabel_store.labels import machines


def export_items(tasks: Sequence[ServedModel], path: Path, progress: Progress = SILENT) -> int:
    """The first of `tasks` gets the plain columns, and each other its own under its name."""
    modality = modality_of(tasks[0].project.kind)
    content = {"text": str} if modality.reads_words else {"path": str} if modality.is_file else {}
    first, *others = (_TaskColumns(each, progress) for each in tasks)
    columns = {"id": str, **content, **first.types}
    for each in others:
        columns |= {f"{each.name}.{n}": kind for n, kind in each.types.items() if n in TASK_COLUMNS}

    own = OwnTable(first.task.project, columns, path.suffix.lower())

    def answers(page: Sequence[Item]) -> dict[int, dict[str, Any]]:
        found = first.cells(page)
        for each in others:
            theirs = each.cells(list(catalog.describe(each.task, list(found)).values()))
            for row, cells in theirs.items():
                found[row] |= {f"{each.name}.{name}": cell for name, cell in cells.items()}
        return found

    def rows() -> Iterator[dict[str, Any]]:
        start = 0
        for page in chain(catalog.pages(first.task), [[]]):  # Repeats may follow the last item.
            end = page[-1].row if page else first.task.project.facts().next_row
            table, start = list(own.rows(start, end)), end + 1
            earlier = {row for row, *_ in table} - {item.row for item in page}
            found = answers([*page, *catalog.describe(first.task, list(earlier)).values()])
            yield from (
                own.beside(found[row], cells, roles) for row, cells, roles in table if row in found
            )

    return write_rows(path, rows(), own.columns)


class _TaskColumns:
    def __init__(self, served: ServedModel, progress: Progress) -> None:
        self.task, self.name, tags = served.task, served.task.name, served.task.kind == "tags"
        self._model = served.current() if served.registry.serving().current else None
        if self._model is not None and self._model.bundle.head is not None:
            self._model.lineup.embed_all(progress)
        self._placed = placements(self.task)
        self.types: dict[str, Any] = {"label": list[str] if tags else str, "source": str}
        self.types |= {"annotator": str, "confidence": float, "model_version": str}
        self.types |= {"group": str, "split": str, "blind": bool}
        self.types |= {"audit_chance": float, "draw": float, "reserve_share": float}
        self.types |= {"unasked": list[str]} if tags else {}

    def cells(self, items: Sequence[Item]) -> dict[int, dict[str, Any]]:
        model, in_pool, found = self._model, Placement(), {}
        unanswered = np.array([item.row for item in items if item.answer is None], np.int64)
        guesses = model.pseudo_labels(unanswered) if model else {}
        by_machines = machines.latest(self.task, unanswered.tolist())
        for item in items:
            row: dict[str, Any] = {"id": item.id, "text": item.text, "path": item.path}
            row |= {"group": item.group, **vars(self._placed.get(item.row, in_pool))}
            if answer := item.answer or by_machines.get(item.row):
                row |= {"label": answer.label, "annotator": answer.annotator}
                row["source"] = "machine" if answer.machine else "human"
                row["unasked"] = sorted(answer.unasked) or None
            elif model and item.row in guesses:
                guess, confidence = guesses[item.row]
                row |= {
                    "label": guess.label,
                    "source": "pseudo",
                    "confidence": round(confidence, 6),
                }
                row["model_version"] = model.bundle.version
            found[item.row] = row
        return found
