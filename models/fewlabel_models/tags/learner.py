"""From a pool and what is known about its tags to a calibrated head.

Labels are held out in turn. That chooses how freely the weights may move, decides whether
pseudo-labels help, and calibrates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.calibrator import Calibration
from fewlabel_models.heads.evidence import Evidence, Vouched, labeled_among
from fewlabel_models.heads.learner import Learned, LearnSettings, LearnSummary, StopReason
from fewlabel_models.heads.support import thinned
from fewlabel_models.heads.thresholds import choose_thresholds, unaudited_threshold
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.tags.calibration import calibrated
from fewlabel_models.tags.fitting import TagNames, fit_tags
from fewlabel_models.tags.head import TagHead
from fewlabel_models.tags.merit import tag_support

_VARIANCES = (20, 5, 80)  # The first stands until labels can choose.
_FOLDS = 4
_FEWEST_TO_FOLD, _MOST_TO_FOLD = 12, 1000
_PSEUDO_LABELED = 1000
_PSEUDO_WEIGHT = 0.5  # Of all of them together, beside the labels.
_FROM_NEIGHBOURS = 0.5


@dataclass(frozen=True)
class _Recipe:
    """`pseudo` holds the positions in `pool` of the items to pseudo-label."""

    names: TagNames
    variances: np.ndarray
    pool: Pool | None = None
    pseudo: np.ndarray | None = None

    def fit(self, vectors: np.ndarray, labels: np.ndarray) -> TagHead:
        targets, weights = (labels > 0).astype(np.float32), (labels >= 0).astype(np.float32)
        head = self._fitted(vectors, targets, weights)
        if self.pool is None or self.pseudo is None:
            return head
        everywhere = expit(head.logits(self.pool.vectors))
        own, around = everywhere[self.pseudo], self.pool.averaging[self.pseudo] @ everywhere
        soft = own + _FROM_NEIGHBOURS * (around - own)
        share = np.float32(min(1, _PSEUDO_WEIGHT * len(labels) / len(soft)))
        return self._fitted(
            np.r_[vectors, self.pool.vectors[self.pseudo]],
            np.r_[targets, soft],
            np.r_[weights, np.full_like(soft, share)],
        )

    def held_out(self, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
        logits = np.zeros(labels.shape, np.float32)
        for held, head in self.folds(vectors, labels):
            logits[held] = head.logits(vectors[held])
        return logits

    def folds(
        self, vectors: np.ndarray, labels: np.ndarray
    ) -> Iterator[tuple[np.ndarray, TagHead]]:
        dealt = np.random.default_rng(0).permutation(len(labels)) % _FOLDS
        for held in (dealt == fold for fold in range(_FOLDS)):
            yield held, self.fit(vectors[~held], labels[~held])

    def _fitted(self, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> TagHead:
        fitted = fit_tags(vectors, targets, weights, self.names, self.variances)
        return TagHead(*fitted, np.full(targets.shape[1], 0.5, np.float32))


def learn(
    pool: Pool,
    answered: Evidence,
    settings: LearnSettings,
    *,
    seed: int,
    vouched: Vouched | None = None,
) -> Learned | None:
    """None until some tag has a name that means something, or was both given and withheld.

    `vouched` are the labels to fit on, if machines added some. Only people's can calibrate.
    """
    evidence = answered if vouched is None else replace(answered, labels=vouched.labels)
    vectors, labels = pool.vectors[evidence.labeled], evidence.labels[evidence.labeled]
    names = TagNames.of(pool, evidence, wanted=settings.class_names)
    named = bool(names.directions.any())
    if not named and not ((labels == 1).any(axis=0) & (labels == 0).any(axis=0)).any():
        return None
    base, width = pool.base_width, pool.vectors.shape[1]
    share = tag_support(vectors, labels, base, names).adapter_share
    parts = np.repeat(
        [2 - 2 * share, 2 * share + 1e-6] if width > base else [1, 0], [base, width - base]
    )
    recipes = [_Recipe(names, variance * parts) for variance in _VARIANCES]

    recipe, logits, truth = recipes[0], np.zeros(labels[:0].shape, np.float32), labels[:0]
    if len(labels) >= _FEWEST_TO_FOLD:
        some, truth = thinned(vectors, _MOST_TO_FOLD), thinned(labels, _MOST_TO_FOLD)
        tried = [(each, each.held_out(some, truth)) for each in recipes]
        recipe, logits = max(tried, key=lambda each: _ranking(each[1], truth))
        unlabeled = thinned(np.flatnonzero(~evidence.labeled), _PSEUDO_LABELED)
        if settings.pseudo_labels != "off" and len(labels) < len(unlabeled):
            bolder = replace(recipe, pool=pool, pseudo=unlabeled)
            if _ranking(theirs := bolder.held_out(some, truth), truth) > _ranking(logits, truth):
                recipe, logits = bolder, theirs
        truth = thinned(answered.labels[evidence.labeled], _MOST_TO_FOLD)
        logits, truth = logits[labeled_among(truth)], truth[labeled_among(truth)]
    plain = recipe.fit(vectors, labels)
    checked = evidence.validation_vectors
    logits, truth = np.r_[logits, plain.logits(checked)], np.r_[truth, evidence.validation_labels]
    head = calibrated(plain, logits, truth, pool.sample)

    pseudo = np.full(len(pool.vectors), -1)
    pseudo[recipe.pseudo if recipe.pseudo is not None else []] = 0
    used = recipe.pseudo is not None
    unaudited: Calibration = "out_of_fold" if len(truth) else "none"
    unused: StopReason = "off" if settings.pseudo_labels == "off" else "graph_disagrees"
    summary = LearnSummary(
        temperature=1,
        calibration="validation" if evidence.can_validate else unaudited,
        rounds=used,
        stop_reason="round_limit" if used else unused,
        winner="pseudo_labels" if used else "class_names" if named else "labels_only",
        names_used=named,
        adapter_share=share,
    )
    threshold = settings.threshold or _threshold(head, pool, evidence)
    return Learned(head, plain, pseudo, np.full(evidence.class_count, threshold), summary)


def out_of_fold(vectors: np.ndarray, labels: np.ndarray, class_count: int) -> Classified:
    """Each item's tags, from a head that did not see it. The items keep their order."""
    recipe = _plain(vectors.shape[1], class_count)
    # A head that passes its input through turns the logits into an answer.
    through = TagHead(np.eye(class_count), np.zeros(class_count), np.full(class_count, 0.5))
    return through.classify(recipe.held_out(vectors, labels), np.ones(1))


def fit_plain(vectors: np.ndarray, labels: np.ndarray, class_count: int) -> TagHead:
    return _plain(vectors.shape[1], class_count).fit(vectors, labels)


def _plain(width: int, class_count: int) -> _Recipe:
    return _Recipe(TagNames.blank(width, class_count), np.full(width, max(_VARIANCES)))


def _ranking(logits: np.ndarray, labels: np.ndarray) -> float:
    """Average precision over all pairs of item and tag."""
    hits = labels[labels >= 0][np.argsort(-logits[labels >= 0], kind="stable")]
    return float(hits @ (hits.cumsum() / np.arange(1, len(hits) + 1)) / max(1, hits.sum()))


def _threshold(head: TagHead, pool: Pool, evidence: Evidence) -> float:
    """The whole answer is one claim, as if of a single class."""

    def as_claims(found: Classified) -> np.ndarray:
        claims = found.answer == found.top
        return np.c_[found.certainty * claims, ~claims]

    unseen, checked = (
        head.classify(each, np.ones(1))
        for each in (evidence.unseen(pool), evidence.validation_vectors)
    )
    wrong, target = ~checked.right(evidence.validation_labels), evidence.target_precision
    (threshold,) = choose_thresholds(
        as_claims(unseen), as_claims(checked), wrong.astype(int), target
    )
    return threshold if evidence.can_validate else max(threshold, unaudited_threshold(target))
