"""Setting a head's temperature and acceptance thresholds from the best evidence at hand."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.calibration import fit_temperature, match_temperature
from fewlabel_models.heads.cross_check import CrossCheck
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.heads.thresholds import choose_thresholds, unaudited_threshold

Calibration = Literal["validation", "out_of_fold", "none"]

_PLAINLY_NONE = 0.9
_UNAUDITED_WORTH = 100  # In validation labels.
_RULE_OF_THUMB_WORTH = 40  # In held-out labels.
_FOLD_CORRECTION = 0.85  # A fold's head has fewer labels than the final one, and no pseudo-labels.


@dataclass(frozen=True)
class Calibrator:
    """`first` is the head fitted on `example_count` labels and names, before any pseudo-label."""

    pool: Pool
    evidence: Evidence
    check: CrossCheck | None
    first: LinearHead
    example_count: int
    ceiling: float = 1  # On mean confidence, until there is an audit.

    @property
    def source(self) -> Calibration:
        if self.evidence.can_validate:
            return "validation"
        return "out_of_fold" if self.check else "none"

    def temperature(self, head: LinearHead) -> float:
        if not self.evidence.can_validate:
            return self._unaudited_temperature(head)
        vectors, labels = self.evidence.validation_vectors, self.evidence.validation_labels
        if not head.parts:
            return fit_temperature(head.logits(vectors), labels)
        # The plain "none" answers say nothing about the rest, and may be nearly all of the sample.
        usual = self._unaudited_temperature(head)
        telling = head.cooled(usual).probabilities(vectors)[:, -1] < _PLAINLY_NONE
        if not telling.any():
            return usual
        share = telling.sum() / (telling.sum() + _UNAUDITED_WORTH)
        fitted = fit_temperature(head.logits(vectors[telling]), labels[telling])
        return float(usual ** (1 - share) * fitted**share)

    def thresholds(self, calibrated: LinearHead) -> np.ndarray:
        """For each class, the confidence from which it is accepted."""
        evidence = self.evidence
        thresholds = choose_thresholds(
            calibrated.answers(evidence.unseen(self.pool)),
            calibrated.answers(evidence.validation_vectors),
            evidence.validation_labels,
            evidence.target_precision,
        )
        if evidence.can_validate or (self.check and calibrated.parts):
            return thresholds
        # Confidence is a guess, or the head has never been shown what fits no class.
        return np.maximum(thresholds, unaudited_threshold(evidence.target_precision))

    def _unaudited_temperature(self, head: LinearHead) -> float:
        # Self-training sharpens a head far more than it improves it. So mean confidence is held
        # to the accuracy that the first head expects of itself.
        sample = self.pool.sample
        if not len(sample):
            return self._first_temperature()
        expected = self.first.cooled(self._first_temperature()).probabilities(sample)
        return match_temperature(
            head.logits(sample), min(self.ceiling, expected.max(axis=1).mean())
        )

    def _first_temperature(self) -> float:
        """A rule of thumb, which gives way to the out-of-fold estimate as labels arrive.

        The penalty on its weights makes a head timid, the more so the fewer its examples.
        """
        usual = min(0.3 * self.example_count**0.2, 0.75)
        if self.check is None:
            return usual
        share = self.check.held_out / (self.check.held_out + _RULE_OF_THUMB_WORTH)
        return usual ** (1 - share) * (_FOLD_CORRECTION * self.check.temperature) ** share
