"""How good predictions are, with 95% intervals. They hold only for a random labeled sample."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from fewlabel_models.replies import Interval
from fewlabel_models.statistics.intervals import clopper_pearson, effective, tally, wilson
from fewlabel_models.statistics.sample import Sample, TagSample

_RESAMPLES = 1000
_BINS = 10


class ClassScore(BaseModel):
    """`recall` and `f1` are None for a class with no item in the sample.

    Here and in `Confusion`, a name that is None stands for "none of these".
    """

    name: str | None
    support: int
    precision: float | None
    recall: float | None
    recall_interval: Interval | None
    f1: float | None


class Confusion(BaseModel):
    label: str | None
    predicted: str | None
    count: int


class Bin(BaseModel):
    confidence: float
    accuracy: float
    count: int


class Automation(BaseModel):
    """The largest share of items, put in a class by falling confidence, that is precise enough.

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
    micro_f1: float | None = None  # Only for tags. With one class, it is the accuracy.
    micro_f1_interval: Interval | None = None
    majority_baseline: float
    calibration_error: float
    per_class: list[ClassScore]
    confusions: list[Confusion]
    reliability: list[Bin]
    automation: Automation


def score(sample: Sample, target: float) -> Scores:
    """For tags, accuracy is the share of items with no tag wrong or missing."""
    right, weights = sample.right, effective(sample.weights)
    bins = np.minimum((sample.confidence * _BINS).astype(int), _BINS - 1)
    gaps = np.bincount(bins, weights * (right - sample.confidence))
    return Scores(
        count=len(right),
        accuracy=np.average(right, weights=weights),
        accuracy_interval=wilson(*tally(right, weights)),
        calibration_error=np.abs(gaps).sum() / weights.sum(),
        reliability=[_bin(sample, bins == each) for each in np.unique(bins)],
        automation=_automation(sample, target),
        **(_of_tags if isinstance(sample, TagSample) else _of_classes)(sample, weights),
    )


def _of_classes(sample: Sample, weights: np.ndarray) -> dict[str, Any]:
    """Macro-F1 averages over the answers that people gave, "none" among them."""
    names, right = sample.names, sample.right
    pairs, cell = np.unique(np.c_[sample.truth, sample.answers], axis=0, return_inverse=True)
    counts = np.bincount(cell, weights)
    hits, support, claimed = _tallies(pairs, counts, len(names))
    macro_f1, total = _macro_f1(hits, support, claimed), counts.sum()
    draws = np.random.default_rng(0).multinomial(round(total), counts / total, _RESAMPLES)
    resampled = [_macro_f1(*_tallies(pairs, draw, len(names))) for draw in draws]
    mistakes = Counter(zip(sample.truth[~right], sample.answers[~right], strict=True))
    return {
        "macro_f1": macro_f1,
        "macro_f1_interval": _bootstrap_interval(macro_f1, resampled, total),
        "majority_baseline": support.max() / support.sum(),
        "per_class": [
            _class_score(name, sample.answers == at, sample.truth == at, weights)
            for at, name in enumerate(names)
        ],
        "confusions": [
            Confusion(label=names[a], predicted=names[b], count=count)
            for (a, b), count in mistakes.most_common(20)
        ],
    }


def _of_tags(sample: Sample, weights: np.ndarray) -> dict[str, Any]:
    """A tag is scored on the items that were asked about it. Whole items are resampled."""
    said, true = sample.answers & (sample.truth >= 0), sample.truth > 0
    cells = np.stack([said & true, true, said]).astype(np.float32)

    def both(counts: np.ndarray) -> tuple[float, float]:
        hits, support, claimed = counts.astype(np.float32) @ cells
        if not support.any():
            return (float(not claimed.any()),) * 2
        return float(2 * hits.sum() / (support + claimed).sum()), _macro_f1(hits, support, claimed)

    random, total = np.random.default_rng(0), weights.sum()
    draws = (random.multinomial(round(total), weights / total) for _ in range(_RESAMPLES))
    (micro, macro), resampled = both(weights), np.array(list(map(both, draws)))
    commonest = np.bincount(np.unique(true, axis=0, return_inverse=True)[1], weights).max()
    return {
        "micro_f1": micro,
        "micro_f1_interval": _bootstrap_interval(
            micro, resampled[:, 0], max(total, weights @ true.sum(1))
        ),
        "macro_f1": macro,
        "macro_f1_interval": _bootstrap_interval(macro, resampled[:, 1], total),
        "majority_baseline": commonest / total,
        "per_class": [_class_score(*each, weights) for each in sample.by_class()],
        "confusions": [],
    }


def _class_score(
    name: str | None, said: np.ndarray, true: np.ndarray, weights: np.ndarray
) -> ClassScore:
    hits, total, claimed = weights[said & true].sum(), weights[true].sum(), weights[said].sum()
    return ClassScore(
        name=name,
        support=true.sum(),
        precision=hits / claimed if claimed else None,
        recall=hits / total if total else None,
        recall_interval=wilson(*tally(said[true], weights[true])) if total else None,
        f1=2 * hits / (total + claimed) if total else None,
    )


def _tallies(pairs: np.ndarray, counts: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Per class: correct predictions, true members and predictions, from the confusion cells."""
    truth, predicted = pairs.T
    columns = ((truth, counts * (truth == predicted)), (truth, counts), (predicted, counts))
    return tuple(np.bincount(key, weights, size) for key, weights in columns)


def _macro_f1(hits: np.ndarray, support: np.ndarray, claimed: np.ndarray) -> float:
    return float((2 * hits[support > 0] / (support + claimed)[support > 0]).mean())


def _bootstrap_interval(observed: float, resampled: ArrayLike, total: float) -> Interval:
    """A bootstrap interval, centred on the observed value, since resampling biases it downward.

    With next to no errors the bootstrap sees no spread, so Wilson's interval is the least width.
    """
    values = np.asarray(resampled)
    low, high = observed + np.quantile(values - values.mean(), [0.025, 0.975])
    least = wilson(observed * total, total)
    return max(0.0, min(low, least[0])), min(1.0, max(high, least[1]))


def _bin(sample: Sample, inside: np.ndarray) -> Bin:
    confidence, accuracy = (
        np.average(each[inside], weights=sample.weights[inside])
        for each in (sample.confidence, sample.right)
    )
    return Bin(confidence=confidence, accuracy=accuracy, count=inside.sum())


def _automation(sample: Sample, target: float) -> Automation:
    order = np.argsort(-sample.confidence, kind="stable")
    order = order[sample.claims[order]]
    falling, weights, right = sample.confidence[order], sample.weights[order], sample.right[order]
    ends = np.flatnonzero(np.diff(falling, append=-1))  # A threshold cannot split ties.
    taken = weights.cumsum()[ends]
    passing = np.flatnonzero((weights * right).cumsum()[ends] / taken >= target)
    if not len(passing):
        return Automation(share=0, threshold=None, assured_share=0)
    # Lower bounds at ten shares fixed in advance, with Bonferroni's correction.
    tested = np.unique(np.searchsorted(taken, np.arange(1, 11) * taken[-1] / 10 - 1e-9))
    assured = [
        taken[at]
        for at, end in zip(tested, ends[tested] + 1, strict=True)
        if clopper_pearson(*tally(right[:end], weights[:end]), 0.05 / 10)[0] >= target
    ]
    return Automation(
        share=taken[passing[-1]] / sample.weights.sum(),
        threshold=falling[ends[passing[-1]]],
        assured_share=max(assured, default=0) / sample.weights.sum(),
    )
