"""Giving a fitted head its cascade, and measuring all else on what will then be served."""

from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from fewlabel_learning.fitting.material import Material
from fewlabel_learning.fitting.provenance import EncoderOrigin
from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.atomic import remove, staged
from fewlabel_models.cascade.gate import Cascade
from fewlabel_models.cascade.student import Student
from fewlabel_models.heads.learner import Learned
from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.heads.thresholds import choose_thresholds
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_store.items import catalog

_FEWEST_ITEMS = 1500
_HELD_OUT_EVERY, _MOST_HELD_OUT = 5, 2000

_read: WeakKeyDictionary[Workspace, dict[int, Prepared]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Cascaded:
    """In `material` and `learned`, reserved items have the vectors and thresholds as served."""

    material: Material
    learned: Learned
    cascade: Cascade
    student_file: Path


def with_cascade(
    material: Material, learned: Learned, origin: EncoderOrigin, settings: TrainSettings
) -> Cascaded | None:
    """None unless it pays: for one class of many texts, under an encoder that is costly to run."""
    space, rows, head = material.workspace, material.working.rows, learned.head
    costly = space.encoder.spec.backbone != NO_BACKBONE and not settings.distill
    wanted = settings.learn.cascade and costly and not origin.early and len(rows) >= _FEWEST_ITEMS
    if not (wanted and space.encoder.modality.reads_words and isinstance(head, LinearHead)):
        return None
    aside = rows * 2654435761 % 2**32 < 2**32 // _HELD_OUT_EVERY  # By row, so it never changes.
    file = _student_file(space, rows[~aside])
    held, evidence, read = rows[aside][:_MOST_HELD_OUT], material.evidence, space.embedded.file.read
    reserved = material.known.reserved[space.embedded.file.has(material.known.reserved)]
    texts = _prepared(space, np.r_[held, reserved], _read.get(space, {}))
    if not {*held.tolist(), *reserved.tolist()} <= texts.keys():  # One was deleted just now.
        return None
    _read[space] = texts
    cascade = Cascade.fit(Student.read(file), head, [texts[row] for row in held], read(held))
    if cascade is None:
        return None

    def as_served(some: np.ndarray) -> np.ndarray:
        return cascade.instead([texts[row] for row in some], read(some))

    checked, unseen = as_served(material.validation.rows), as_served(reserved)
    evidence = replace(evidence, validation_vectors=checked, reserved_vectors=unseen)
    if not settings.learn.threshold:
        typical, audited = head.answers(np.r_[unseen, as_served(held)]), head.answers(checked)
        needed = choose_thresholds(
            typical, audited, evidence.validation_labels, evidence.target_precision
        )
        learned = replace(learned, thresholds=np.maximum(learned.thresholds, needed))
    return Cascaded(replace(material, evidence=evidence), learned, cascade, file)


def _student_file(space: Workspace, rows: np.ndarray) -> Path:
    """One student serves every task and refit, until the pool has doubled."""
    vectors, version = space.embedded.file, space.encoder.spec.version
    file = space.project.vectors / f"{version}.student-{len(rows).bit_length()}.npz"
    if not file.exists():
        texts = _prepared(space, rows, {})
        ids = [np.hstack(each.windows)[0] for each in texts.values()]
        for old in space.project.vectors.glob(f"{version}.student-*"):
            remove(old)
        with staged(file) as draft:
            Student.fit(ids, vectors.read(np.array(list(texts)))).write(draft)
    return file


def _prepared(
    space: Workspace, rows: np.ndarray, known: dict[int, Prepared]
) -> dict[int, Prepared]:
    new = catalog.inputs(space.project, [row for row in rows.tolist() if row not in known])
    kept = {row: known[row] for row in rows.tolist() if row in known}
    return kept | {row: space.encoder.prepare(text) for row, text in new.items()}
