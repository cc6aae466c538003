"""A cascade's student in a project: teaching it from the pool, and its guesses for stored items."""

from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import onnx

from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.atomic import remove, staged
from fewlabel_models.cascade.glance import GlanceStudent, glance_of
from fewlabel_models.cascade.student import Student, read_student, write_student
from fewlabel_models.cascade.tokens import TokenStudent, token_embeddings
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.runtime.encoder import GRAPH_FILE
from fewlabel_store.items import catalog

_MOST_GLANCES = 3000

_in_use: WeakKeyDictionary[Workspace, Student] = WeakKeyDictionary()
_guessed: WeakKeyDictionary[Student, dict[int, np.ndarray]] = WeakKeyDictionary()


def taught_on(space: Workspace, folder: Path, rows: np.ndarray) -> tuple[Student, Path] | None:
    """One student serves every task and refit, until the pool has doubled.

    `folder` holds the encoder. None if that can have no student.
    """
    version = space.encoder.spec.version
    file = space.project.vectors / f"{version}.student-{len(rows).bit_length()}.npz"
    if not file.exists():
        if (student := _teach(space, folder, rows)) is None:
            return None
        for old in space.project.vectors.glob(f"{version}.student-*"):
            remove(old)
        with staged(file) as draft:
            write_student(student, draft)
    _in_use[space] = read_student(file, space.encoder, folder)
    return _in_use[space], file


def guesses_for(space: Workspace, student: Student, rows: np.ndarray) -> np.ndarray:
    """Zero for an item that is gone. Meant for the few rows that every refit asks about again."""
    guesses = np.zeros((len(rows), space.encoder.spec.dimensions), np.float32)
    if isinstance(student, GlanceStudent):
        seen = EmbeddedItems(space.project, student.glance)
        present = seen.fill(rows)
        guesses[present] = student.guess_from(seen.file.read(rows[present]))
        return guesses
    known = _guessed.setdefault(student, {})
    texts = _prepared(space, [row for row in rows.tolist() if row not in known])
    known.update(zip(texts, student.guess(list(texts.values())), strict=True))
    for guess, row in zip(guesses, rows.tolist(), strict=True):
        guess[:] = known.get(row, 0)
    return guesses


def _teach(space: Workspace, folder: Path, rows: np.ndarray) -> Student | None:
    read = space.embedded.file.read
    if space.encoder.modality.reads_words:
        texts = _prepared(space, rows.tolist())
        ids = [np.hstack(each.windows)[0] for each in texts.values()]
        embeddings = token_embeddings(
            onnx.load(folder / GRAPH_FILE, load_external_data=False).graph
        )
        return TokenStudent.fit(ids, read(np.array(list(texts))), embeddings)
    if (glance := glance_of(space.encoder, folder)) is None:
        return None
    seen, rows = EmbeddedItems(space.project, glance), rows[:: -(-len(rows) // _MOST_GLANCES)]
    rows = rows[seen.fill(rows)]
    return GlanceStudent.fit(glance, seen.file.read(rows), read(rows))


def _prepared(space: Workspace, rows: list[int]) -> dict[int, Prepared]:
    texts = catalog.inputs(space.project, rows)
    return {row: space.encoder.prepare(text) for row, text in texts.items()}
