"""Giving a fitted head its cascade, and measuring all else on what will then be served."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewlabel_learning.fitting.lineup import Lineup
from fewlabel_learning.fitting.material import Material
from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_learning.fitting.students import guesses_for, taught_on
from fewlabel_models.cascade.gate import Cascade
from fewlabel_models.heads.learner import Learned
from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.heads.thresholds import choose_thresholds

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 300, 2000
_LEAST_SHARE = 0.5  # A student that takes less gains little speed for the accepted answers lost.


@dataclass(frozen=True)
class Cascaded:
    """In `material` and `learned`, reserved items have the vectors and thresholds as served."""

    material: Material
    learned: Learned
    cascade: Cascade
    student_file: Path


def with_cascade(
    material: Material, learned: Learned, lineup: Lineup, settings: TrainSettings
) -> Cascaded | None:
    """None unless it pays: for one class of many items, under an encoder that is costly to run."""
    space, rows, head = material.workspace, material.working.rows, learned.head
    every = space.encoder.modality.gate_every
    costly = space.encoder.spec.backbone != NO_BACKBONE and not settings.distill
    wanted = settings.learn.cascade and costly and not lineup.origin.early
    if not (wanted and every and isinstance(head, LinearHead)):
        return None
    if len(rows) < _FEWEST_HELD_OUT * every:
        return None
    aside = rows * 2654435761 % 2**32 < 2**32 // every  # So it never changes.
    if not (taught := taught_on(space, lineup.files(space)[0].parent, rows[~aside])):
        return None
    (student, file), evidence, read = taught, material.evidence, space.embedded.file.read
    held = rows[aside][:: -(-aside.sum() // _MOST_HELD_OUT)]
    reserved = material.known.reserved[space.embedded.file.has(material.known.reserved)]
    guesses = guesses_for(space, student, held)
    if not (cascade := Cascade.fit(student, head, guesses, read(held), _LEAST_SHARE)):
        return None

    def as_served(some: np.ndarray) -> np.ndarray:
        return cascade.instead(guesses_for(space, student, some), read(some))

    checked, unseen = as_served(material.validation.rows), as_served(reserved)
    evidence = replace(evidence, validation_vectors=checked, reserved_vectors=unseen)
    if not settings.learn.threshold:
        typical, audited = head.answers(np.r_[unseen, as_served(held)]), head.answers(checked)
        needed = choose_thresholds(
            typical, audited, evidence.validation_labels, evidence.target_precision
        )
        learned = replace(learned, thresholds=np.maximum(learned.thresholds, needed))
    return Cascaded(replace(material, evidence=evidence), learned, cascade, file)
