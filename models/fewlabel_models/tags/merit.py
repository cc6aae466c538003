"""What an encoder is worth to a task of tags."""

import numpy as np

from fewlabel_models.encoder_choice import MOST_LABELS, Merit, QuickHeads, agreement, between_halves
from fewlabel_models.geometry.neighbours import top_k
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.support import Support, support, thinned
from fewlabel_models.tags.fitting import HITS, TagNames

_ITEMS = 1000


def tag_support(
    vectors: np.ndarray, labels: np.ndarray, base_width: int, names: TagNames
) -> Support:
    vectors, targets = thinned(vectors), _centred(thinned(labels))
    deviation = np.sqrt((np.sum(targets**2) + 0.1) / (targets.size + 1))
    return support(vectors, targets / deviation, base_width, names.scores(vectors))


def merit(pool: Pool, evidence: Evidence, use_names: bool) -> Merit:
    names = TagNames.of(pool, evidence, wanted=use_names)
    vectors, labels = evidence.with_validation(pool)
    has_names, total, given = bool(names.directions.any()), len(labels), np.sum(labels > 0)
    if not _centred(labels).any():
        return Merit(has_names)
    likelihood = tag_support(vectors, labels, pool.base_width, names).evidence
    vectors, labels = thinned(vectors, MOST_LABELS), thinned(labels, MOST_LABELS)
    items = thinned(pool.vectors if len(pool.vectors) else vectors, _ITEMS)
    heads = QuickHeads(vectors, items)

    def chosen(scores: np.ndarray) -> np.ndarray:
        """As many tags as the labeled items have."""
        return (scores > np.quantile(scores, 1 - np.mean(labels > 0))).ravel()

    def answers(rows: np.ndarray) -> np.ndarray:
        return chosen(heads.scores(rows, _centred(labels[rows])))

    with_names = agreement(answers(np.arange(len(labels))), chosen(names.scores(items).sum(axis=0)))
    halves = between_halves(labels.argmax(axis=1), answers)
    return Merit(has_names, total, given / labels.shape[1], halves, with_names, likelihood)


def clearest(pool: Pool, evidence: Evidence) -> dict[int, np.ndarray]:
    directions = TagNames.of(pool, evidence).directions.sum(axis=0)
    named = np.flatnonzero(directions.any(axis=0))
    hits = top_k((pool.vectors @ directions[:, named]).T, max(1, int(HITS * len(pool.vectors))))
    return dict(zip(named.tolist(), hits.indices, strict=True))


def _centred(labels: np.ndarray) -> np.ndarray:
    asked = labels >= 0
    return asked * (labels - (labels > 0).sum(axis=0) / asked.sum(axis=0).clip(1))
