"""When the student's guess may stand in for the encoder's vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from fewlabel_models.cascade.student import Student
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.linear import LinearHead, margins
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.runtime.manifest import Gate

DISAGREEMENT = 0.005
"""The share of all inputs on which the answer may differ from the full model's."""
_LEAST_SHARE = 0.25
_SHORTEST = 0.1  # The share of the pool's guesses that are too short to trust.
_SCALES = 0.2, 3


@dataclass(frozen=True)
class Cascade:
    student: Student
    head: LinearHead
    gate: Gate

    @classmethod
    def fit(
        cls, student: Student, head: LinearHead, texts: Sequence[Prepared], vectors: np.ndarray
    ) -> "Cascade | None":
        """On `texts` that the student did not learn from, and their true `vectors`.

        None if the student could answer too few of them to be worth asking.
        """
        guesses = guesses_for(student, texts)
        lengths = np.linalg.norm(guesses, axis=1)
        if not lengths.any():
            return None
        length = float(np.quantile(lengths[lengths > 0], _SHORTEST))
        leads, full = _leads(head, guesses, length), head.probabilities(vectors)
        order, answers = np.argsort(-leads, kind="stable"), head.predict(unit(guesses))
        mistakes = np.cumsum((answers != full.argmax(axis=1))[order])
        taken = order[: min(np.sum(leads > 0), np.sum(mistakes + 1 <= DISAGREEMENT * len(texts)))]
        if len(taken) < _LEAST_SHARE * len(texts):
            return None
        sure = full[taken, answers[taken]].mean()

        def excess(scale: float) -> float:
            return head.probabilities(scale * unit(guesses[taken])).max(axis=1).mean() - sure

        if excess(_SCALES[0]) * excess(_SCALES[1]) > 0:
            return None
        scale, share = brentq(excess, *_SCALES, xtol=1e-3), len(taken) / len(texts)
        gate = Gate(lead=float(leads[taken[-1]]), length=length, scale=scale, share=share)
        scaled = head.predict(scale * unit(guesses[taken]))  # The biases now count differently.
        return cls(student, head, gate) if (scaled == answers[taken]).mean() > 0.999 else None

    def answers(self, texts: Sequence[Prepared]) -> tuple[np.ndarray, np.ndarray]:
        """Which of `texts` the student takes, and a vector for each. Each is judged alone."""
        guesses = guesses_for(self.student, texts)
        taken = _leads(self.head, guesses, self.gate.length) >= self.gate.lead
        return taken, np.float32(self.gate.scale) * unit(guesses)

    def instead(self, texts: Sequence[Prepared], vectors: np.ndarray) -> np.ndarray:
        """What the head reads when it is served, given the encoder's `vectors`."""
        taken, guesses = self.answers(texts)
        return np.where(taken[:, None], guesses, vectors)


def guesses_for(student: Student, texts: Sequence[Prepared]) -> np.ndarray:
    """A text of several windows gets none."""
    return student.guess([each.tensor[0, : 0 if each.later else None] for each in texts])


def _leads(head: LinearHead, guesses: np.ndarray, shortest: float) -> np.ndarray:
    lengths = np.linalg.norm(guesses, axis=1)
    return margins(head.logits(unit(guesses)[:, None])[:, 0]) * lengths * (lengths >= shortest)
