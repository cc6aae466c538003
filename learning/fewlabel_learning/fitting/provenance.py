"""How a model version came to be. It is stored in the bundle, so it holds no item's content."""

from typing import Literal

from pydantic import BaseModel

from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_models.heads.learner import LearnSummary
from fewlabel_models.replies import EncoderChoice
from fewlabel_models.runtime.manifest import Manifest


class Distillation(BaseModel, frozen=True):
    """A student beside the full model: on `compared` reserved items, and on one core."""

    compared: int
    agreement: float | None  # None without a classifier, or with too few items to compare on.
    student_per_second: float
    full_per_second: float

    def __str__(self) -> str:
        speed = f"The student embeds {self.student_per_second / self.full_per_second:.0f}x as fast"
        if self.agreement is None:
            return f"{speed}; its agreement with the full model is unmeasured."
        share = f"{self.agreement:.1%} of {self.compared} reserved items"
        return f"{speed}, and agrees with the full model on {share}."


class Entrant(BaseModel, frozen=True):
    """An encoder among the project's. `words` is the folder of its text side, if it has one."""

    version: str
    backbone: str
    folder: str
    base: str | None = None  # The version of the same encoder without its adapter.
    words: str | None = None


class EncoderOrigin(BaseModel, frozen=True):
    """The run of `train` that made a version's encoders. The first of `lineup` embeds."""

    settings: TrainSettings
    inputs: int  # How many items shaped its weights.
    near_copies: int  # How many were left out for copying a reserved item.
    recalled: int  # The store's count of items moved into the reserve, when it was trained.
    warnings: list[str] = []
    distillation: Distillation | None = None
    lineup: list[Entrant] = []
    early: bool = False  # It stands in until the run is done.

    def caveats(self, recalled_now: int) -> list[str]:
        """What a score on reserved items must be quoted with."""
        notes = []
        if self.settings.transductive:
            notes.append(
                "This run is transductive: reserved inputs, without their labels, shaped the "
                "weights. Its scores describe this pool, not new data."
            )
        elif recalled_now > self.recalled:
            notes.append(
                f"{recalled_now - self.recalled} reserved items were still in the pool when the "
                "encoder was trained. Run `fewlabel train` for a clean score."
            )
        return notes


class PoolFigures(BaseModel, frozen=True):
    """The head's view of the unlabeled items in the working set."""

    unlabeled: int
    accepted: int  # Confidence reaches the threshold.
    expected_errors: float  # Sum of 1 - confidence over the accepted.
    predicted_per_class: list[int]
    predicted_none: int = 0
    accepted_per_class: list[int]
    pseudo_labels: int  # Used in fitting.


class Provenance(BaseModel, frozen=True):
    trigger: Literal["train", "refit"]
    revision: int
    recalled: int  # As in `EncoderOrigin`, when the head was fitted.
    origin: EncoderOrigin
    target_precision: float = 0.95
    training_labels: int
    labels_left_out: int  # On near-copies of reserved items.
    selections: dict[str, int]
    validation_labels: int
    validation_accuracy: float | None
    pool: PoolFigures | None
    learning: LearnSummary | None
    choice: EncoderChoice | None = None
    seconds: float

    @property
    def machine_labels(self) -> int:
        return sum(each.used for each in self.learning.sources.values()) if self.learning else 0

    @classmethod
    def of(cls, manifest: Manifest) -> "Provenance":
        return cls.model_validate(manifest.provenance)
