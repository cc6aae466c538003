"""How good predictions are, with 95% intervals. They hold only for a random labeled sample."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.special import betaincinv

_Z = 1.959964
_RESAMPLES = 1000
_BINS = 10
TARGET_PRECISION = 0.95

Interval = tuple[float, float]


class ClassScore(BaseModel):
    """`recall` and `f1` are None for a class with no item in the sample."""

    name: str
    support: int
    precision: float | None
    recall: float | None
    recall_interval: Interval | None
    f1: float | None


class Confusion(BaseModel):
    label: str
    predicted: str
    count: int


class Bin(BaseModel):
    confidence: float
    accuracy: float
    count: int


class Automation(BaseModel):
    """The largest share of items, taken by falling confidence, that is 95% right.

    `share` is what the sample shows. `assured_share` is what it supports with 95% confidence.
    """

    share: float
    threshold: float | None
    assured_share: float


class Scores(BaseModel):
    count: int
    accuracy: float
    accuracy_interval: Interval
    macro_f1: float
    macro_f1_interval: Interval
    majority_baseline: float
    calibration_error: float
    per_class: list[ClassScore]
    confusions: list[Confusion]
    reliability: list[Bin]
    automation: Automation


def wilson(successes: int, trials: int) -> Interval:
    """Wilson's (1927) score interval for a proportion."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * (successes * (trials - successes) / trials + _Z**2 / 4) ** 0.5 / (trials + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def paired_gain(new: np.ndarray, old: np.ndarray) -> tuple[float, Interval]:
    """The gain in accuracy on the same items, with Agresti and Min's (2005) interval."""
    wins, losses, count = (new & ~old).sum() + 0.5, (old & ~new).sum() + 0.5, len(new) + 2
    centre = (wins - losses) / count
    half = _Z * np.sqrt(wins + losses - (wins - losses) ** 2 / count) / count
    return float(new.mean() - old.mean()), (float(centre - half), float(centre + half))


def score(truth: Sequence[str], predicted: Sequence[str], confidence: np.ndarray) -> Scores:
    """Macro-F1 averages over the classes that occur in `truth`."""
    names = sorted({*truth, *predicted})
    index = {name: at for at, name in enumerate(names)}
    cells = Counter((index[a], index[b]) for a, b in zip(truth, predicted, strict=True))
    pairs, counts = np.array(list(cells)), np.array(list(cells.values()))
    right = np.array([a == b for a, b in zip(truth, predicted, strict=True)])
    hits, support, claimed = _tallies(pairs, counts, len(names))
    macro_f1 = _macro_f1(hits, support, claimed)
    reliability = _reliability(right, confidence)
    return Scores(
        count=len(right),
        accuracy=right.mean(),
        accuracy_interval=wilson(int(right.sum()), len(right)),
        macro_f1=macro_f1,
        macro_f1_interval=_macro_f1_interval(pairs, counts, len(names), macro_f1),
        majority_baseline=support.max() / len(right),
        calibration_error=sum(b.count * abs(b.accuracy - b.confidence) for b in reliability)
        / len(right),
        per_class=[
            ClassScore(
                name=name,
                support=total,
                precision=hit / said if said else None,
                recall=hit / total if total else None,
                recall_interval=wilson(hit, total) if total else None,
                f1=2 * hit / (total + said) if total else None,
            )
            for name, hit, total, said in zip(names, hits, support, claimed, strict=True)
        ],
        confusions=[
            Confusion(label=names[a], predicted=names[b], count=count)
            for (a, b), count in cells.most_common()
            if a != b
        ][:20],
        reliability=reliability,
        automation=_automation(right, confidence),
    )


def _tallies(pairs: np.ndarray, counts: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Per class: correct predictions, true members and predictions, from the confusion cells."""
    truth, predicted = pairs.T
    columns = ((truth, counts * (truth == predicted)), (truth, counts), (predicted, counts))
    return tuple(np.bincount(key, weights, size) for key, weights in columns)


def _macro_f1(hits: np.ndarray, support: np.ndarray, claimed: np.ndarray) -> float:
    return float((2 * hits[support > 0] / (support + claimed)[support > 0]).mean())


def _macro_f1_interval(
    pairs: np.ndarray, counts: np.ndarray, size: int, observed: float
) -> Interval:
    """A bootstrap interval, centred on the observed value, since resampling biases it downward.

    With next to no errors the bootstrap sees no spread, so Wilson's interval is the least width.
    """
    total = int(counts.sum())
    draws = np.random.default_rng(0).multinomial(total, counts / total, _RESAMPLES)
    values = np.array([_macro_f1(*_tallies(pairs, draw, size)) for draw in draws])
    low, high = observed + np.quantile(values - values.mean(), [0.025, 0.975])
    least = wilson(round(observed * total), total)
    return max(0.0, min(low, least[0])), min(1.0, max(high, least[1]))


def _reliability(right: np.ndarray, confidence: np.ndarray) -> list[Bin]:
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    members = (bins == each for each in np.unique(bins))
    return [
        Bin(confidence=confidence[inside].mean(), accuracy=right[inside].mean(), count=inside.sum())
        for inside in members
    ]


def _automation(right: np.ndarray, confidence: np.ndarray) -> Automation:
    order = np.argsort(-confidence, kind="stable")
    falling = confidence[order]
    ends = np.flatnonzero(np.r_[falling[1:] < falling[:-1], True])  # A threshold cannot split ties.
    taken, correct = ends + 1, np.cumsum(right[order])[ends]
    passing = np.flatnonzero(correct / taken >= TARGET_PRECISION)
    if not len(passing):
        return Automation(share=0, threshold=None, assured_share=0)
    # Clopper-Pearson lower bounds at ten shares fixed in advance, with Bonferroni's correction.
    tested = np.unique(np.searchsorted(taken, np.arange(1, 11) * len(right) / 10))
    bounds = betaincinv(correct[tested], taken[tested] - correct[tested] + 1, 0.05 / 10)
    return Automation(
        share=taken[passing[-1]] / len(right),
        threshold=falling[ends[passing[-1]]],
        assured_share=taken[tested][bounds >= TARGET_PRECISION].max(initial=0) / len(right),
    )
