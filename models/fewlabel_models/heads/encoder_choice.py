"""Which of several encoders a head should read.

The queue picks the items that the served encoder finds hard, so a score on the labeled items alone
favours its rivals, and the choice would swing to and fro. Most of the weight therefore goes to
agreement on the pool: heads that learned from different things agree there as far as they are right
(Jiang et al. 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.class_names import Names
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.support import support

# In points of agreement.
_PER_DOUBLING = 6.0  # The lead that an encoder of twice the size must have.
_FREE_SIZE = 1.4  # Up to this many times the size, it needs none.
_INERTIA = 4.0  # How much further the lead must move to change what is served.

_NAMES_WORTH = 0.5
_EVIDENCE_WORTH = 0.3  # Points for each unit of log likelihood.
_USELESS_NAMES = 30.0  # Names that agree less than this with the labels are no better than none.
_FEW_PER_CLASS = 4
_SPLITS = 12
_RIDGE = 0.5
_MOST_LABELS = 800


@dataclass(frozen=True)
class Contender:
    """Every contender has the same labeled items. `size` stands for the cost of running it."""

    name: str
    size: int
    understands_words: bool
    pool: Pool
    evidence: Evidence


@dataclass(frozen=True)
class _Merit:
    """How far a head agrees with one fitted on the other half of the labels, and with the names."""

    halves: float
    names: float
    evidence: float

    def lead_over(self, other: "_Merit") -> float:
        names = self.names - other.names
        evidence = self.evidence - other.evidence
        return self.halves - other.halves + _NAMES_WORTH * names + _EVIDENCE_WORTH * evidence


def choose(contenders: Sequence[Contender], incumbent: int, *, use_names: bool) -> tuple[int, str]:
    """A position in `contenders`, which come cheapest first, and the reason in a sentence."""
    names = [Names.of(each.pool, each.evidence, wanted=use_names) for each in contenders]
    labels = _labeled(contenders[0])[1]
    if len(np.unique(labels)) < 2:
        reading = (at for at, each in enumerate(contenders) if each.understands_words)
        best = next((at for at in reading if names[at].directions.any()), 0)
        why = "the first to which the class names mean something" if best else "the cheapest"
        return best, f"No labels can tell the candidates apart yet, and it is {why}."

    merits = list(map(_merit, contenders, names))
    per_class = len(labels) / max(1, contenders[0].evidence.class_count)
    best, rival, lead = 0, 1, 0.0
    for at in range(1, len(contenders)):
        times = contenders[at].size / contenders[best].size
        lead = merits[at].lead_over(merits[best])
        needed = max(0, _PER_DOUBLING * np.log2(times / _FREE_SIZE)) + _INERTIA
        if at == incumbent and per_class < _FEW_PER_CLASS and merits[at].names > _USELESS_NAMES:
            needed -= 3 * _INERTIA  # Good names say more than so few labels can.
        elif at == incumbent and per_class >= 2:  # Before that, it may be there for useless ones.
            needed -= 2 * _INERTIA
        best, rival, lead = (at, best, lead) if lead > needed else (best, at, -lead)
    other, basis = contenders[rival].name, f"On {len(labels)} labels"
    if lead > _INERTIA:
        return best, f"{basis} it suits these classes better than {other}."
    if best < rival:
        return best, f"{basis}, {other} is not better by enough to be worth its cost."
    return best, f"{basis} it is about level with {other}, so it stays."


def _labeled(contender: Contender) -> tuple[np.ndarray, np.ndarray]:
    """Validation labels count too, as they do when a version is promoted."""
    known, labeled = contender.evidence, contender.evidence.labels >= 0
    vectors = np.vstack([contender.pool.vectors[labeled], known.validation_vectors])
    return vectors, np.r_[known.labels[labeled], known.validation_labels]


def _merit(contender: Contender, names: Names) -> _Merit:
    vectors, labels = _labeled(contender)
    evidence = support(vectors, labels, contender.pool.base_width, names.directions).evidence
    some = slice(None, None, 1 + (len(labels) - 1) // _MOST_LABELS)
    vectors, labels = vectors[some], labels[some]
    items = contender.pool.sample if len(contender.pool.vectors) else vectors
    among, toward = vectors @ vectors.T, items @ vectors.T

    def answers(rows: np.ndarray) -> np.ndarray:
        """For `items`, by class-balanced kernel ridge regression on the labels at `rows`."""
        classes, own, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
        targets = np.eye(len(classes))[own] / np.sqrt(sizes)
        kernel = among[np.ix_(rows, rows)] + _RIDGE * np.eye(len(rows))
        factors = np.linalg.solve(kernel, targets).astype(np.float32)
        return classes[(toward[:, rows] @ factors).argmax(axis=1)]

    random, agreements = np.random.default_rng(0), []
    for _ in range(_SPLITS):
        shuffled = random.permutation(len(labels))
        dealt = shuffled[np.argsort(labels[shuffled], kind="stable")]
        agreements.append(_kappa(answers(dealt[::2]), answers(dealt[1::2])))
    with_names = 0.0
    if names.directions.any():
        taught = answers(np.arange(len(labels)))
        wanted = taught < contender.evidence.class_count
        named = (items[wanted] @ names.directions.sum(axis=0)).argmax(axis=1)
        with_names = _kappa(taught[wanted], named)
    return _Merit(float(np.mean(agreements)), with_names, evidence)


def _kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's agreement beyond chance, in points."""
    if not len(first):
        return 0.0
    size = max(first.max(), second.max()) + 1
    chance = np.bincount(first, minlength=size) @ np.bincount(second, minlength=size)
    chance = chance / len(first) ** 2
    return float(100 * (np.mean(first == second) - chance) / (1 - chance + 1e-9))
