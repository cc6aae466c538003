"""Setting a head's temperature and acceptance threshold from the best evidence at hand."""

from dataclasses import dataclass
from typing import Literal

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.calibration import fit_temperature, fit_threshold, match_temperature
from fewlabel_models.heads.cross_check import CrossCheck
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.linear import LinearHead

Calibration = Literal["validation", "out_of_fold", "none"]

DEFAULT_THRESHOLD = 0.9
_SAMPLE = 2000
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

    @property
    def source(self) -> Calibration:
        if self.evidence.can_validate:
            return "validation"
        return "out_of_fold" if self.check else "none"

    def temperature(self, head: LinearHead) -> float:
        if self.evidence.can_validate:
            logits = head.logits(self.evidence.validation_vectors)
            return fit_temperature(logits, self.evidence.validation_labels)
        # Self-training sharpens a head far more than it improves it. So mean confidence is held
        # to the accuracy that the first head expects of itself.
        sample = self.pool.vectors[:: 1 + len(self.pool.vectors) // _SAMPLE]
        if not len(sample):
            return self._first_temperature()
        expected = self.first.cooled(self._first_temperature()).probabilities(sample)
        return match_temperature(head.logits(sample), expected.max(axis=1).mean())

    def threshold(self, calibrated: LinearHead) -> float:
        if not self.evidence.can_validate:
            return DEFAULT_THRESHOLD
        probabilities = calibrated.probabilities(self.evidence.validation_vectors)
        return fit_threshold(probabilities, self.evidence.validation_labels)

    def _first_temperature(self) -> float:
        """A rule of thumb, which gives way to the out-of-fold estimate as labels arrive.

        The penalty on its weights makes a head timid, the more so the fewer its examples.
        """
        usual = min(0.3 * self.example_count**0.2, 0.75)
        if self.check is None:
            return usual
        share = self.check.held_out / (self.check.held_out + _RULE_OF_THUMB_WORTH)
        return usual ** (1 - share) * (_FOLD_CORRECTION * self.check.temperature) ** share
