"""A prediction as users see it: the same over HTTP, in a batch file and in process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fewlabel_models.runtime.classified import Classified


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


def predictions(
    classes: Sequence[str], found: Classified, truncated: Sequence[bool], top_k: int | None
) -> list[Prediction]:
    """One for each row of `found`, listing `top_k` classes or all. A tie goes to the earlier."""
    order = (-found.probabilities[:, :-1]).argsort(axis=1, kind="stable")[:, :top_k]
    ranked = found.probabilities[np.arange(len(order))[:, None], order].tolist()
    arrays = (found.probabilities[:, -1], found.accepted, found.unfamiliar)
    rest = (*(each.tolist() for each in arrays), truncated)
    answers = []
    for best, shares, *more in zip(order.tolist(), ranked, *rest, strict=True):
        probabilities = dict(zip(map(classes.__getitem__, best), shares, strict=True))
        answers.append(Prediction(classes[best[0]], shares[0], probabilities, *more))
    return answers
