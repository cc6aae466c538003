"""A prediction as users see it: the same over HTTP, in a batch file and in process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fewlabel_models.runtime.classified import Classified, Tagged


@dataclass(frozen=True)
class Prediction:
    """The model's answer is "none of these" when `none` exceeds `confidence`, and else `label`."""

    label: Annotated[str, Field(description="The likeliest class")]
    confidence: Annotated[float, Field(description="Its probability")]
    probabilities: Annotated[dict[str, float], Field(description="The likeliest class first")]
    none: Annotated[float, Field(description="The probability that no class fits")]
    accepted: Annotated[bool, Field(description="Act on `label` only when this is true")]
    unfamiliar: Annotated[bool, Field(description="Far from the pool: trust the rest less")]
    truncated: Annotated[bool, Field(description="The text was longer than the encoder reads")]


@dataclass(frozen=True)
class TagPrediction:
    """`labels` is the answer. Each tag has its own cut, so one may be given at under a half."""

    labels: Annotated[list[str], Field(description="The tags that fit, the likeliest first")]
    confidence: Annotated[
        float, Field(description="The probability that no tag is wrong or missing")
    ]
    probabilities: Annotated[
        dict[str, float], Field(description="Each tag's own, the likeliest first")
    ]
    accepted: Annotated[bool, Field(description="Act on `labels` only when this is true")]
    unfamiliar: Annotated[bool, Field(description="Far from the pool: trust the rest less")]
    truncated: Annotated[bool, Field(description="The text was longer than the encoder reads")]


def predictions(
    classes: Sequence[str], found: Classified, truncated: Sequence[bool], top_k: int | None
) -> list[Prediction | TagPrediction]:
    """One for each row of `found`, listing `top_k` classes or all. A tie goes to the earlier."""
    order = (-found.probabilities[:, :-1]).argsort(axis=1, kind="stable")
    rows, shown = np.arange(len(order))[:, None], order[:, :top_k]
    ranked = zip(shown.tolist(), found.probabilities[rows, shown].tolist(), strict=True)
    listed = [
        dict(zip(map(classes.__getitem__, best), shares, strict=True)) for best, shares in ranked
    ]
    flags = (found.accepted.tolist(), found.unfamiliar.tolist(), truncated)
    if isinstance(found, Tagged):
        given = zip(order, found.chosen[rows, order], strict=True)
        labels = [[classes[at] for at in best[chosen].tolist()] for best, chosen in given]
        return list(map(TagPrediction, labels, found.certainty.tolist(), listed, *flags))
    return [
        Prediction(*next(iter(probabilities.items())), probabilities, *more)
        for probabilities, *more in zip(
            listed, found.probabilities[:, -1].tolist(), *flags, strict=True
        )
    ]
