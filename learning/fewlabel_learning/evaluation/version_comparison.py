"""Two model versions side by side: on the audit's answers, and on the pool."""

import numpy as np

from fewlabel_learning.evaluation.audit_results import audited_sample
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Label
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Change, ClassDifference, Comparison, Difference
from fewlabel_models.statistics.intervals import paired_gain, wilson
from fewlabel_store.items import catalog
from fewlabel_store.labels.snapshot import snapshot

_POOL_ITEMS, _EXAMPLES = 2000, 10


def compare_versions(first: Model, second: Model, progress: Progress = SILENT) -> Comparison:
    """Only validation answers count. The pool is a random sample, without its labeled items."""
    known, pair = snapshot(first.task), (first, second)
    audited = known.validation
    pool = np.random.default_rng(0).permutation(np.setdiff1d(known.sample, known.training.rows))
    pool = pool[:_POOL_ITEMS]
    for each in pair:
        each.bundle.require_head()
        audited = audited.where(each.workspace.embedded.fill(audited.rows, progress))
        pool = pool[each.workspace.embedded.fill(pool, progress)]

    truth = known.said(audited)
    old, new = (audited_sample(each, audited.rows, truth, audited.chances) for each in pair)

    def difference(among: np.ndarray) -> Difference:
        before, after, weights = old.right[among], new.right[among], old.weights[among]
        gain, (low, high) = paired_gain(after, before, weights)
        return Difference(
            items=len(weights),
            first=np.average(before, weights=weights),
            second=np.average(after, weights=weights),
            gain=gain,
            interval=(max(-1, min(low, gain)), min(1, max(high, gain))),
        )

    having: dict[str | None, np.ndarray] = {None: np.array([not each.classes for each in truth])}
    for name in known.classes:
        having[name] = np.array([name in each.classes for each in truth])
    by_class = [
        ClassDifference(name=name, **dict(difference(among)))
        for name, among in having.items()
        if among.any()
    ]
    answers = zip(pool.tolist(), *(_answers(each, pool) for each in pair), strict=True)
    changes = [each for each in answers if each[1] != each[2]]
    items = catalog.describe(first.task, [row for row, *_ in changes[:_EXAMPLES]])
    audit = difference(np.ones(len(truth), bool)) if truth else None
    names, changed = (first.bundle.version, second.bundle.version), len(changes) / max(1, len(pool))
    return Comparison(
        first=names[0],
        second=names[1],
        summary=f"{_verdict(*names, audit)} They differ on {changed:.1%} of the pool.",
        audit=audit,
        by_class=sorted(by_class, key=lambda each: each.gain),
        pool_items=len(pool),
        changed=changed,
        changed_interval=wilson(len(changes), len(pool)) if len(pool) else (0, 1),
        examples=[
            Change(**items[row].view(first.bundle.kind), row=row, first=before, second=after)
            for row, before, after in changes[:_EXAMPLES]
            if row in items
        ],
    )


def _answers(model: Model, rows: np.ndarray) -> list[Label]:
    found = model.bundle.classify(model.workspace.embedded.file.read(rows))
    return found.labels(model.class_names())


def _verdict(first: str, second: str, audit: Difference | None) -> str:
    if audit is None:
        return "There are no audit answers yet to tell which is better."
    low, high = (100 * each for each in audit.interval)
    how = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    return (
        f"{second} is {how} {first}: {100 * audit.gain:+.1f} points ({low:+.1f} to {high:+.1f}) "
        f"on {audit.items} audit answers."
    )
