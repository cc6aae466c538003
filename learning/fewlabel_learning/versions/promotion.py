"""Whether a candidate may replace the served model. Both answer the same labeled items."""

from dataclasses import dataclass

import numpy as np

from fewlabel_learning.fitting.candidate import Candidate
from fewlabel_learning.versions.registry import Verdict
from fewlabel_learning.versions.served import Model
from fewlabel_models.statistics.intervals import p_worse
from fewlabel_models.statistics.sample import sample_of
from fewlabel_store.labels.classes import deleted_since

MIN_LABELS = 30
"""Fewer labels than this cannot rank two encoders."""

_HEAD_LEVEL = 0.05
_ENCODER_LEVEL = 0.2  # Changing the encoder invalidates stored embeddings, so less doubt will do.


@dataclass(frozen=True)
class Contest:
    """Which items each side got right."""

    new: np.ndarray
    old: np.ndarray
    basis: str

    @property
    def p_worse(self) -> float:
        return p_worse(self.new, self.old)

    @property
    def encoder_is_worse(self) -> bool:
        return self.p_worse < _ENCODER_LEVEL

    def __str__(self) -> str:
        scores = f"{self.new.mean():.1%} against {self.old.mean():.1%}"
        return f"{scores} on {len(self.new)} {self.basis}"


def judge(candidate: Candidate, served: Model | None) -> Verdict:
    provenance = candidate.provenance
    fitted = f"Fitted on {provenance.training_labels} labels"
    if taught := provenance.machine_labels:
        fitted += f" and {taught} machine labels"
    if candidate.learned is None:
        fitted = "No classifier yet: it needs two different answers"
    served = served.with_todays_classes() if served else None
    if served is None or served.bundle.head is None:
        return Verdict(True, f"{fitted}.")
    if served.provenance.origin.early and not provenance.origin.early:
        return Verdict(True, f"{fitted}.")
    if gone := deleted_since(served.task, served.stored.manifest):
        return Verdict(True, f"{fitted}; the class {gone[0]!r} was deleted.")
    summary = served.provenance.learning
    used = {source for source, each in summary.sources.items() if each.used} if summary else set()
    if gone := sorted(used - candidate.material.known.machines.keys()):
        return Verdict(True, f"{fitted}; the labels of {gone[0]!r} were withdrawn.")
    kept = f"{served.bundle.version} stays"
    if candidate.learned is None:
        return Verdict(False, f"No classifier could be fitted on these labels, so {kept}.")
    same = candidate.lineup.first.encoder.spec == served.bundle.embedder.spec
    new, old = provenance, served.provenance
    if new.recalled > old.recalled or new.origin.recalled > old.origin.recalled:
        unfair = f"{served.bundle.version} learned from items that are now reserved"
        return Verdict(True, f"{fitted}; {unfair}, so the two were not compared.")
    contest = _on_validation(candidate, served)
    if same:
        if contest and contest.p_worse < _HEAD_LEVEL:
            return Verdict(False, f"The new head is significantly worse ({contest}), so {kept}.")
        return Verdict(True, f"{fitted}.")

    if contest is None or len(contest.new) < MIN_LABELS:
        contest = _cross_validated(candidate, served)
    if contest is None and new.labels_left_out - old.labels_left_out > new.training_labels:
        blind = f"it takes {new.labels_left_out} labeled items for copies of reserved ones"
        return Verdict(False, f"The new encoder is worse ({blind}), so {kept}.")
    if contest is None:
        return Verdict(True, f"{fitted}; too few labels to compare the encoder with the last one.")
    if provenance.origin.settings.fine_tune and contest.new.sum() <= contest.old.sum():
        return Verdict(False, f"Fine-tuning did not win ({contest}), so {kept}.")
    if contest.encoder_is_worse:
        return Verdict(False, f"The new encoder is worse ({contest}), so {kept}.")
    return Verdict(True, f"{fitted}; the new encoder scores {contest}.")


def _on_validation(candidate: Candidate, served: Model) -> Contest | None:
    material, embedded = candidate.material, served.workspace.embedded
    shared = material.validation.where(embedded.fill(material.validation.rows))
    if candidate.learned is None or not len(shared):
        return None
    new = candidate.learned.classify(material.workspace.embedded.file.read(shared.rows))
    old = served.bundle.classify(embedded.file.read(shared.rows))
    old_right = sample_of(material.known.said(shared), old, served.class_names()).right
    return Contest(new.right(shared.classes), old_right, "validation labels")


def _cross_validated(candidate: Candidate, served: Model) -> Contest | None:
    material = candidate.material
    shared = material.training.where(served.workspace.embedded.fill(material.training.rows))
    if len(shared) < MIN_LABELS or candidate.learned is None:
        return None
    new, old = (
        material.method.out_of_fold(
            workspace.embedded.file.read(shared.rows), shared.classes, material.evidence.class_count
        ).right(shared.classes)
        for workspace in (material.workspace, served.workspace)
    )
    return Contest(new, old, "training labels, out of fold")
