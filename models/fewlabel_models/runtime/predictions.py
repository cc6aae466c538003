"""A prediction as users see it: the same over HTTP, in a batch file and in process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

if TYPE_CHECKING:  # The client uses this module, and has no need of onnxruntime.
    from fewlabel_models.runtime.bundle import Classified


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    probabilities: Annotated[dict[str, float], Field(description="The likeliest class first")]
    accepted: Annotated[bool, Field(description="False below the threshold: abstain if you can")]
    unfamiliar: Annotated[bool, Field(description="Far from the pool: trust the rest less")]
    truncated: Annotated[bool, Field(description="The text was longer than the encoder reads")]


def predictions(
    classes: Sequence[str], found: "Classified", truncated: Sequence[bool], top_k: int | None
) -> list[Prediction]:
    """One for each row of `found`, listing `top_k` classes or all. A tie goes to the earlier."""
    order = (-found.probabilities).argsort(axis=1, kind="stable")[:, :top_k]
    ranked = found.probabilities[np.arange(len(order))[:, None], order].tolist()
    flags = (found.accepted.tolist(), found.unfamiliar.tolist(), truncated)
    answers = []
    for best, shares, *flagged in zip(order.tolist(), ranked, *flags, strict=True):
        probabilities = dict(zip(map(classes.__getitem__, best), shares, strict=True))
        answers.append(Prediction(classes[best[0]], shares[0], probabilities, *flagged))
    return answers
