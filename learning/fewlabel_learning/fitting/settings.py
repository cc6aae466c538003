"""Everything that a training run can be told. Each bundle records the settings that made it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from fewlabel_learning.fitting.pretrain_settings import (
    BudgetSettings,
    FineTuneSettings,
    PretrainSettings,
)
from fewlabel_models.errors import InvalidInput
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.modalities.inputs import Kind, modality_of

NO_BACKBONE = "none"


class TrainSettings(BaseModel, frozen=True, extra="forbid"):
    backbone: str | None = None  # None prepares several, and each fit chooses among them.
    precision: Literal["auto", "fp32"] = "auto"
    image_size: int | None = Field(None, ge=4, le=1024)
    adapter: bool = True
    transductive: bool = False
    seed: NonNegativeInt = 0
    pretrain: PretrainSettings = PretrainSettings()
    fine_tune: FineTuneSettings | None = None
    distill: BudgetSettings | None = None
    learn: LearnSettings = LearnSettings()

    def updated(self, given: dict[str, Any]) -> "TrainSettings":
        """These settings with the nested values in `given`, for the next run.

        Fine-tuning and transductive access hold for one run. Naming a backbone or an objective
        starts the encoder's settings afresh. A new limit in steps or minutes replaces both.
        """
        kept = self.model_dump(exclude={"fine_tune", "transductive"})
        objective = given.get("pretrain", {}).get("objective")
        if "backbone" in given:
            kept = {name: kept[name] for name in ("seed", "learn")}
        elif objective:
            kept = {name: kept[name] for name in ("seed", "learn", "backbone")}
            if objective != "contrastive":  # The only objective that a backbone's adapter has.
                kept["backbone"] = NO_BACKBONE
        run, limits = dict(given.get("pretrain", {})), BudgetSettings.model_fields.keys()
        budget = {name: run.pop(name, None) for name in limits} if limits & run.keys() else {}
        if given.get("distill", kept.get("distill")) is None:
            given = given | {"pretrain": run | budget}
        else:  # The budget is the student's.
            given = given | {"pretrain": run, "distill": given.get("distill", {}) | budget}
        fields = _merged(kept, given)
        backbone = fields["backbone"]
        if backbone not in (None, NO_BACKBONE) and Path(name_and_variant(backbone)[0]).is_dir():
            fields["backbone"] = str(Path(backbone).resolve())
        return TrainSettings.model_validate(fields)

    def from_scratch(self, kind: Kind) -> bool:
        return self.backbone == NO_BACKBONE or not (self.backbone or modality_of(kind).backbones)

    def check(self, kind: Kind) -> None:
        """Refuse pairings that make no sense, before any time is spent."""
        if self.fine_tune:
            self.fine_tune.check(kind)
        if self.distill and (self.fine_tune or self.from_scratch(kind)):
            raise InvalidInput(
                "--distill needs a pretrained backbone as its teacher, and no --fine-tune. "
                "Pass --no-distill, or leave out the other option."
            )
        if self.image_size and not modality_of(kind).has_pixels:
            raise InvalidInput(f"--image-size does not apply to {kind}s. Leave it out.")
        if self.from_scratch(kind) or self.pretrain.objective == "next-token":
            self.pretrain.check(kind)
        elif not modality_of(kind).backbones:
            raise InvalidInput(
                f"{kind.title()}s have no pretrained backbone. Leave out --backbone."
            )
        else:
            changed = self.pretrain.model_dump(exclude_defaults=True, exclude={"minutes"})
            if changed not in ({}, {"objective": "contrastive"}):
                raise InvalidInput(
                    f"The settings for {', '.join(changed)} apply to an encoder trained from the "
                    "pool, not to a pretrained backbone. Pass --backbone none, or leave them out."
                )


def name_and_variant(backbone: str) -> tuple[str, str]:
    """A # and a word after a backbone's name choose another way to read it out."""
    name, _, variant = (backbone, "", "") if Path(backbone).is_dir() else backbone.partition("#")
    return name, variant


def _merged(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    return base | {
        name: _merged(base.get(name) or {}, value) if isinstance(value, dict) else value
        for name, value in given.items()
    }
