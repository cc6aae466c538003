"""What to learn from the pool, and which choices suit which inputs. Imports no torch."""

from collections.abc import Collection
from typing import Literal, TypeAlias, get_args

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Kind, modality_of

ObjectiveName: TypeAlias = Literal["contrastive", "vicreg", "masked", "next-token", "rica"]
WhiteningName: TypeAlias = Literal["none", "mean", "standard", "pca", "zca"]
Features: TypeAlias = Literal["replace", "concatenate"]


class BudgetSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """With neither limit, the number of steps follows from the data."""

    minutes: PositiveFloat | None = Field(None, description="Stop training after this long")
    steps: PositiveInt | None = Field(None, description="Stop training after this many batches")


class RunSettings(BudgetSettings, frozen=True):
    """What pretraining and fine-tuning share. Unset values follow from the data."""

    learning_rate: PositiveFloat | None = None
    views: tuple[str, ...] | None = Field(
        None, min_length=1, description="Transformations that keep the label"
    )
    view_strength: float = Field(1.0, gt=0, le=2, description="Scales every transformation")
    image_size: int | None = Field(None, ge=4, le=1024, description="Side, in pixels")

    def views_for(self, kind: Kind) -> tuple[str, ...]:
        return self.views or modality_of(kind).default_views

    def check(self, kind: Kind) -> None:
        """Refuse settings that make no sense for this kind of input."""
        for view in self.views_for(kind):
            _require("view", view, modality_of(kind).views, kind)
        if self.image_size and not modality_of(kind).has_pixels:
            raise InvalidInput(
                f"An image size of {self.image_size} was given for {kind}s. Leave it out."
            )


class RicaSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The defaults are those of the UFLDL self-taught learning exercise."""

    filters: int | None = Field(
        None, ge=2, le=4096, description="32 for images, two per column for vectors"
    )
    filter_size: int = Field(9, ge=2, le=32, description="Side of a filter, for images")
    pool_size: PositiveInt = Field(5, description="Side of a pooling window, for images")
    sparsity: NonNegativeFloat = Field(0.0005, description="λ, the weight of the L1 penalty")
    epsilon: PositiveFloat = Field(0.01, description="ε, which smooths the L1 penalty at zero")


class PretrainSettings(RunSettings, frozen=True):
    """How to train an encoder with no backbone."""

    objective: ObjectiveName | None = None
    whitening: WhiteningName | None = None
    features: Features = "replace"
    temperature: PositiveFloat = Field(0.2, description="Of the contrastive loss")
    rica: RicaSettings = RicaSettings()

    def objective_for(self, kind: Kind) -> ObjectiveName | None:
        """Vectors are features already, so by default no network is trained on them."""
        return self.objective or (None if modality_of(kind).is_numbers else "contrastive")

    def whitening_for(self, kind: Kind) -> WhiteningName:
        if self.whitening:
            return self.whitening
        if self.objective == "rica":
            return "zca"
        return "none" if modality_of(kind).reads_words else "standard"

    def check(self, kind: Kind) -> None:
        super().check(kind)
        objective, words = self.objective_for(kind), modality_of(kind).reads_words
        unsuited = "rica" if words else "next-token"
        objectives = [name for name in get_args(ObjectiveName) if name != unsuited]
        if objective:
            _require("objective", objective, objectives, kind)
        if words:
            _require("whitening", self.whitening_for(kind), ["none"], kind)
            _require("features setting", self.features, ["replace"], kind)
        if self.features == "concatenate" and not objective:
            raise InvalidInput(
                "Features cannot be concatenated with the vectors when none are learned. "
                f"Choose an objective: {', '.join(objectives)}."
            )
        if self.views and objective not in ("contrastive", "vicreg"):
            raise InvalidInput(
                f"The views {', '.join(self.views)} would have no effect: only the objectives "
                "contrastive and vicreg use views. Choose one of them, or leave the views out."
            )
        if self.rica != RicaSettings() and objective != "rica":
            raise InvalidInput(
                "RICA's settings would have no effect. Choose the objective rica, "
                "or leave them out."
            )


class FineTuneSettings(RunSettings, frozen=True):
    """How to train an encoder end to end on the labels. Its views are milder by default."""

    view_strength: float = Field(0.5, gt=0, le=2, description="Scales every transformation")
    consistency: NonNegativeFloat = Field(
        1.0, description="λ, the weight of agreement between views; 0 is supervised training"
    )


def _require(setting: str, value: str, allowed: Collection[str], kind: Kind) -> None:
    if value not in allowed:
        raise InvalidInput(
            f"The {setting} '{value}' does not apply to {kind}s. Choose from: {', '.join(allowed)}."
        )
