"""The promise that accepted answers are right, and what a random sample says about it."""

from dataclasses import dataclass

import numpy as np

from fewlabel_models.replies import Acceptance, ClassAcceptance, Promise, Verdict
from fewlabel_models.statistics.intervals import clopper_pearson, tally
from fewlabel_models.statistics.sample import Sample

_PLANNED_SIZES = np.unique(np.geomspace(10, 20_000, 150).round())


@dataclass(frozen=True)
class Outlook:
    """What more answers would bring.

    `waiting` marks the accepted among the items that the audit will ask about, in its order.
    `accepted_share` is what to expect of any other random items.
    """

    waiting: np.ndarray
    accepted_share: float


def check_promise(
    sample: Sample,
    target: float,
    *,
    skipped: np.ndarray | None = None,
    outlook: Outlook | None = None,
) -> Promise:
    """It holds if the whole interval of precision reaches `target`, and is broken if none does.

    `skipped` says, for each item that got no answer, whether the model accepted it. People skip
    the hard ones, so the interval allows for all of those being wrong, or all right.
    """
    skipped = np.zeros(0, bool) if skipped is None else skipped
    accepted = sample.accepted & ~sample.unjudged
    unknown = int(skipped.sum() + (sample.accepted & sample.unjudged).sum())
    overall = _acceptance(sample, accepted, sample.wanted, sample.right, unknown)
    low, high = overall.precision_interval or (0, 1)
    verdict: Verdict = "holds" if low >= target else "broken" if high < target else "unproven"
    state = "holds" if verdict == "holds" else f"is {verdict}"
    said = [f"The promise that {100 * target:g}% of accepted answers are right {state}."]
    if overall.precision is not None:
        said.append(
            f"Of {overall.accepted} accepted answers that people checked, "
            f"{overall.precision:.1%} were right ({low:.1%} to {high:.1%})."
        )
    if len(skipped):
        said.append(
            f"Skipped audit items ({len(skipped)}) may be the hard ones, so accuracy may be lower "
            "than it looks. The interval of precision allows for them."
        )
    needed = None
    if verdict == "broken":
        said.append("Label more training items, or lower the target.")
    elif verdict == "unproven" and outlook:
        hits, count = tally(sample.right[accepted], sample.weights[accepted])
        needed, advice = _plan(_accepted_needed(hits, count + unknown, target), outlook)
        said.append(advice)
    return Promise(
        target=target,
        verdict=verdict,
        summary=" ".join(said),
        answers_needed=needed,
        audited=len(sample.truth),
        skipped=len(skipped),
        overall=overall,
        by_class=[
            ClassAcceptance(name=name, **dict(_acceptance(sample, accepted & put, true, true)))
            for name, put, true in sample.by_class()
        ],
    )


def _acceptance(
    sample: Sample, accepted: np.ndarray, wanted: np.ndarray, right: np.ndarray, unknown: int = 0
) -> Acceptance:
    hits, count = tally(right[accepted], sample.weights[accepted])
    found, members = tally((right & accepted)[wanted], sample.weights[wanted])
    low = clopper_pearson(hits, count + unknown)[0]
    high = clopper_pearson(hits + unknown, count + unknown)[1]
    return Acceptance(
        accepted=int(accepted.sum()),
        precision=hits / count if count else None,
        precision_interval=(low, high) if count else None,
        coverage=found / members if members else None,
        coverage_interval=clopper_pearson(found, members) if members else None,
    )


def _accepted_needed(hits: float, count: float, target: float) -> float | None:
    """How many more accepted items settle the verdict, if precision is about what it seems.

    Before any are seen, it seems to lie a fifth of the way from flawless to the target.
    """
    likely = (hits + 10 * (1 - (1 - target) / 5)) / (count + 10)
    for more in _PLANNED_SIZES:
        low, high = clopper_pearson(hits + likely * more, count + more)
        if not low < target <= high:
            return float(more)
    return None


def _plan(accepted: float | None, outlook: Outlook) -> tuple[int | None, str]:
    """The answers that bring so many `accepted` items, and a sentence that says so."""
    waiting, share = outlook.waiting, outlook.accepted_share
    if not share and not waiting.any():
        return (
            None,
            "The model accepts nothing yet. Label more training items, or lower the target.",
        )
    if accepted is None:
        return None, "Precision is too close to the target for an audit to settle it."
    if (short := accepted - waiting.sum()) <= 0:
        needed = _about(int(np.searchsorted(waiting.cumsum(), accepted)) + 1)
        return needed, f"About {needed} more audit answers would settle it."
    useful = np.flatnonzero(waiting).max(initial=-1) + 1
    needed = _about(useful + short / (share or waiting.mean()))
    return needed, (
        f"About {needed} more answers on random items would settle it. The reserve has too few "
        "left, so add more items or a labeled sample."
    )


def _about(count: float) -> int:
    return int(float(f"{count:.2g}"))
