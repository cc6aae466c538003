"""How a distilled student compares with the full model, and whether it may be served."""

import operator
import time
from dataclasses import replace

import numpy as np

from fewlabel_learning.fitting.candidate import Candidate
from fewlabel_learning.fitting.provenance import Distillation
from fewlabel_learning.versions.promotion import MIN_LABELS, Contest, judge
from fewlabel_learning.versions.refits import publish
from fewlabel_learning.versions.registry import Verdict
from fewlabel_learning.versions.served import Model
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.replies import Outcome
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.corpora.project_corpus import read_inputs

_MOST_LOST = 0.03
_LEAST_AGREEMENT = 0.85


def publish_student(
    student: Candidate, full: Candidate, served: Model | None, instead_of: str | None
) -> Outcome:
    """Both become versions. The student is served in the full model's place, if it comes close.

    The caller holds `registry.FITTING`.
    """
    found = _compare(student, full)
    origin = student.provenance.origin.model_copy(update={"distillation": found})
    student = replace(student, provenance=student.provenance.model_copy(update={"origin": origin}))
    small = student.material.workspace.encoder
    verdict, of_full = _judge(student, full, found), judge(full, served)
    same = served is not None and served.bundle.encoder.spec == small.spec
    if served and not of_full.promote and (not same or student.learned is None):
        verdict = Verdict(False, f"{found} {of_full.reason}")
    if verdict.promote:
        of_full = Verdict(False, "Its student is served.")
    first = publish(full, of_full, instead_of)
    instead_of = first.current if first.promoted else instead_of
    return publish(student, verdict, instead_of).outcome


def _compare(student: Candidate, full: Candidate) -> Distillation:
    """On the reserved items, which neither has learned from. Both have seen the same labels."""
    spaces = [each.material.workspace for each in (student, full)]
    reserved = student.material.known.reserved
    reserved = reserved[spaces[0].embedded.fill(reserved) & spaces[1].embedded.fill(reserved)]
    agreement = None
    if student.learned and full.learned and len(reserved) >= MIN_LABELS:
        names = student.material.known.classes
        answers = (_classified(each, reserved).labels(names) for each in (student, full))
        agreement = float(np.mean(list(map(operator.eq, *answers))))
    rows = np.intersect1d(student.material.working.rows, full.material.working.rows)
    rows = np.random.default_rng(0).permutation(rows)[: spaces[0].encoder.modality.chunk]
    inputs = read_inputs(spaces[0].project, rows)
    return Distillation(
        compared=len(reserved),
        agreement=agreement,
        student_per_second=_per_second(spaces[0].encoder, inputs),
        full_per_second=_per_second(spaces[1].encoder, inputs),
    )


def _judge(student: Candidate, full: Candidate, found: Distillation) -> Verdict:
    """A student was asked for, so it may lose a little. Labels decide if there are enough."""
    validation = student.material.validation
    validation = validation.where(np.isin(validation.rows, full.material.validation.rows))
    if student.learned and full.learned and len(validation) >= MIN_LABELS:
        new, old = (
            _classified(each, validation.rows).right(validation.classes) for each in (student, full)
        )
        contest = Contest(new, old, "validation labels")
        close = float(old.mean() - new.mean()) <= _MOST_LOST or not contest.encoder_is_worse
        figures = f"{found} It scores {contest}."
    else:
        close, figures = found.agreement is None or found.agreement >= _LEAST_AGREEMENT, str(found)
    return Verdict(close, figures if close else f"{figures} That is too far from the full model.")


def _classified(candidate: Candidate, rows: np.ndarray) -> Classified:
    assert candidate.learned is not None
    return candidate.learned.classify(candidate.material.workspace.embedded.file.read(rows))


def _per_second(encoder: Encoder, inputs: list[Input]) -> float:
    encoder.embed(inputs[:1])
    started = time.perf_counter()
    encoder.embed(inputs)
    return len(inputs) / (time.perf_counter() - started)
