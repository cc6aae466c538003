"""Which of several encoders a head should read.

The queue picks the items that the served encoder finds hard, so a score on the labeled items alone
favours its rivals, and the choice would swing to and fro. Most of the weight therefore goes to
agreement on the pool: heads that learned from different things agree there as far as they are right
(Jiang et al. 2022).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# In points of agreement.
_PER_DOUBLING = 6.0  # The lead that an encoder of twice the size must have.
_FREE_SIZE = 1.4  # Up to this many times the size, it needs none.
_INERTIA = 4.0  # How much further the lead must move to change what is served.
_USELESS_NAMES = 10.0

_NAMES_WORTH = 0.5
_EVIDENCE_WORTH = 0.3  # Points for each unit of log likelihood.
_FEW_PER_CLASS = 4
_SPLITS = 12
_RIDGE = 0.5
MOST_LABELS = 800


@dataclass(frozen=True)
class Merit:
    """How far a head agrees with one fitted on the other half of the labels, and with the names.

    `labels` is how many it rests on, and 0 while they are all alike.
    """

    has_names: bool
    labels: int = 0
    per_class: float = 0
    halves: float = 0
    names: float = 0
    evidence: float = 0

    @property
    def points(self) -> float:
        return self.halves + _NAMES_WORTH * self.names + _EVIDENCE_WORTH * self.evidence


@dataclass(frozen=True)
class Contender:
    """Every contender has the same labeled items. `size` stands for the cost of running it."""

    name: str
    size: int
    understands_words: bool
    merit: Merit


def choose(contenders: Sequence[Contender], incumbent: int) -> tuple[int, str]:
    """A position in `contenders`, which come cheapest first, and the reason in a sentence."""
    merits = [each.merit for each in contenders]
    if not merits[0].labels:
        reading = (at for at, each in enumerate(contenders) if each.understands_words)
        best = next((at for at in reading if merits[at].has_names), 0)
        why = "the first to which the class names mean something" if best else "the cheapest"
        return best, f"No labels can tell the candidates apart yet, and it is {why}."

    best, rival, lead = 0, 1, 0.0
    for at, merit in list(enumerate(merits))[1:]:
        times = contenders[at].size / contenders[best].size
        lead = merit.points - merits[best].points
        needed = max(0, _PER_DOUBLING * np.log2(times / _FREE_SIZE)) + _INERTIA
        if at == incumbent and merit.per_class <= _FEW_PER_CLASS and merit.names > _USELESS_NAMES:
            needed = -4 * _INERTIA  # Good names say more than so few labels can, at any cost.
        elif at == incumbent and merit.per_class >= 2:  # Sooner, it may owe that to useless names.
            needed -= 2 * _INERTIA
        best, rival, lead = (at, best, lead) if lead > needed else (best, at, -lead)
    other, basis = contenders[rival].name, f"On {merits[0].labels} labels"
    if lead > _INERTIA:
        return best, f"{basis} it suits these classes better than {other}."
    if best < rival:
        return best, f"{basis}, {other} is not better by enough to be worth its cost."
    return best, f"{basis} it is about level with {other}, so it stays."


class QuickHeads:
    """Kernel ridge regressions from some of the labeled `vectors`, evaluated on `items`."""

    def __init__(self, vectors: np.ndarray, items: np.ndarray) -> None:
        self._among, self._toward = vectors @ vectors.T, items @ vectors.T

    def scores(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        kernel = self._among[np.ix_(rows, rows)] + _RIDGE * np.eye(len(rows))
        return self._toward[:, rows] @ np.linalg.solve(kernel, targets).astype(np.float32)


def between_halves(strata: np.ndarray, answers: Callable[[np.ndarray], np.ndarray]) -> float:
    """The mean agreement of `answers(rows)`, over random halves that share each stratum evenly."""
    random, agreements = np.random.default_rng(0), []
    for _ in range(_SPLITS):
        shuffled = random.permutation(len(strata))
        dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
        agreements.append(agreement(answers(dealt[::2]), answers(dealt[1::2])))
    return float(np.mean(agreements))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's kappa, in points."""
    if not len(first):
        return 0.0
    size = int(max(first.max(), second.max())) + 1
    chance = np.bincount(first, minlength=size) @ np.bincount(second, minlength=size)
    chance = chance / len(first) ** 2
    return float(100 * (np.mean(first == second) - chance) / (1 - chance + 1e-9))
