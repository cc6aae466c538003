"""How good predictions are, with 95% intervals. They hold only for a random labeled sample."""

from collections import Counter

import numpy as np
from pydantic import BaseModel

from fewlabel_models.replies import Interval
from fewlabel_models.statistics.intervals import clopper_pearson, effective, tally, wilson
from fewlabel_models.statistics.sample import Sample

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
    majority_baseline: float
    calibration_error: float
    per_class: list[ClassScore]
    confusions: list[Confusion]
    reliability: list[Bin]
    automation: Automation


def score(sample: Sample, target: float) -> Scores:
    """Macro-F1 averages over the answers that people gave, "none" among them."""
    names, right, weights = sample.names, sample.right, effective(sample.weights)
    pairs, cell = np.unique(np.c_[sample.truth, sample.answers], axis=0, return_inverse=True)
    counts = np.bincount(cell, weights)
    hits, support, claimed = _tallies(pairs, counts, len(names))
    macro_f1 = _macro_f1(hits, support, claimed)
    bins = np.minimum((sample.confidence * _BINS).astype(int), _BINS - 1)
    mistakes = Counter(zip(sample.truth[~right], sample.answers[~right], strict=True))

    def class_score(at: int) -> ClassScore:
        members, total, said = sample.truth == at, support[at], claimed[at]
        return ClassScore(
            name=names[at],
            support=members.sum(),
            precision=hits[at] / said if said else None,
            recall=hits[at] / total if total else None,
            recall_interval=wilson(*tally(right[members], weights[members])) if total else None,
            f1=2 * hits[at] / (total + said) if total else None,
        )

    return Scores(
        count=len(right),
        accuracy=np.average(right, weights=weights),
        accuracy_interval=wilson(*tally(right, weights)),
        macro_f1=macro_f1,
        macro_f1_interval=_macro_f1_interval(pairs, counts, len(names), macro_f1),
        majority_baseline=support.max() / support.sum(),
        calibration_error=np.abs(np.bincount(bins, weights * (right - sample.confidence))).sum()
        / weights.sum(),
        per_class=list(map(class_score, range(len(names)))),
        confusions=[
            Confusion(label=names[a], predicted=names[b], count=count)
            for (a, b), count in mistakes.most_common(20)
        ],
        reliability=[_bin(sample, bins == each) for each in np.unique(bins)],
        automation=_automation(sample, target),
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
    total = counts.sum()
    draws = np.random.default_rng(0).multinomial(round(total), counts / total, _RESAMPLES)
    values = np.array([_macro_f1(*_tallies(pairs, draw, size)) for draw in draws])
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
    order = order[sample.answers[order] != sample.none]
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
