"""When the student's guess may stand in for the encoder's vector."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from fewlabel_models.cascade.student import Student
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.linear import LinearHead, margins
from fewlabel_models.runtime.manifest import Gate

LOSS = 0.003
"""The accuracy that the cascade may be expected to lose, as a share of all inputs."""
_LEAST_COST = 0.25  # Of a changed answer, however torn the full model was.
_SPARE = 0.5  # For the changed answer that a few more inputs would have shown.
_SHORTEST = 0.1  # The share of the pool's guesses that are too short to trust.
_SCALES = 0.2, 3


@dataclass(frozen=True)
class Cascade:
    student: Student
    head: LinearHead
    gate: Gate

    @classmethod
    def fit(
        cls,
        student: Student,
        head: LinearHead,
        guesses: np.ndarray,
        vectors: np.ndarray,
        least_share: float,
    ) -> "Cascade | None":
        """On `guesses` for items that the student did not learn from, and their true `vectors`.

        A changed answer costs what it lowers the chance of being right, by the full model's
        probabilities. None if the student could answer less than `least_share`.
        """
        lengths = np.linalg.norm(guesses, axis=1)
        if not lengths.any():
            return None
        length = float(np.quantile(lengths[lengths > 0], _SHORTEST))
        leads, full = _leads(head, guesses, length), head.probabilities(vectors)
        order, answers = np.argsort(-leads, kind="stable"), head.predict(unit(guesses))
        lost = full.max(axis=1) - full[np.arange(len(full)), answers]
        rarity = _rarity(theirs := full.argmax(axis=1), full.shape[1])
        costs = lost.clip(_LEAST_COST) * np.maximum(rarity[theirs], rarity[answers])
        spent = np.cumsum((costs * (answers != theirs))[order]) + _SPARE
        taken = order[: min(np.sum(leads > 0), np.sum(spent <= LOSS * len(full)))]
        if len(taken) < least_share * len(full):
            return None
        sure = full[taken, answers[taken]].mean()

        def excess(scale: float) -> float:
            return head.probabilities(scale * unit(guesses[taken])).max(axis=1).mean() - sure

        if excess(_SCALES[0]) * excess(_SCALES[1]) > 0:
            return None
        scale, share = brentq(excess, *_SCALES, xtol=1e-3), len(taken) / len(full)
        gate = Gate(lead=float(leads[taken[-1]]), length=length, scale=scale, share=share)
        scaled = head.predict(scale * unit(guesses[taken]))  # The biases now count differently.
        return cls(student, head, gate) if (scaled == answers[taken]).mean() > 0.999 else None

    def answers(self, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `guesses` the student stands by, and a vector for each. Each is judged alone."""
        taken = _leads(self.head, guesses, self.gate.length) >= self.gate.lead
        return taken, np.float32(self.gate.scale) * unit(guesses)

    def instead(self, guesses: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """What the head reads when it is served, given the encoder's `vectors`."""
        taken, scaled = self.answers(guesses)
        return np.where(taken[:, None], scaled, vectors)


def _rarity(answers: np.ndarray, count: int) -> np.ndarray:
    """Above 1 for an answer under half as common as the average, lest it bear the whole loss."""
    sizes = np.bincount(answers, minlength=count)
    return (sizes[sizes > 0].mean() / 2 / sizes.clip(1)).clip(1)


def _leads(head: LinearHead, guesses: np.ndarray, shortest: float) -> np.ndarray:
    lengths = np.linalg.norm(guesses, axis=1)
    return margins(head.logits(unit(guesses)[:, None])[:, 0]) * lengths * (lengths >= shortest)
