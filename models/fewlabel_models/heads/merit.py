"""What an encoder is worth to a task of one class."""

import numpy as np

from fewlabel_models.encoder_choice import MOST_LABELS, Merit, QuickHeads, agreement, between_halves
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.class_names import Names
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.support import class_support, thinned


def merit(pool: Pool, evidence: Evidence, use_names: bool) -> Merit:
    directions = Names.of(pool, evidence, wanted=use_names).directions
    vectors, labels = evidence.with_validation(pool)
    has_names, total, count = bool(directions.any()), len(labels), evidence.class_count
    if len(np.unique(labels)) < 2:
        return Merit(has_names)
    likelihood = class_support(vectors, labels, pool.base_width, directions).evidence
    vectors, labels = thinned(vectors, MOST_LABELS), thinned(labels, MOST_LABELS)
    heads = QuickHeads(vectors, items := pool.sample if len(pool.vectors) else vectors)

    def answers(rows: np.ndarray) -> np.ndarray:
        classes, own, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
        return classes[heads.scores(rows, np.eye(len(classes))[own] / np.sqrt(sizes)).argmax(1)]

    with_names = 0.0
    if has_names:
        taught = answers(np.arange(len(labels)))
        named = (items @ directions.sum(axis=0)).argmax(axis=1)
        with_names = agreement(taught[taught < count], named[taught < count])
    halves = between_halves(labels, answers)
    return Merit(has_names, total, total / max(1, count), halves, with_names, likelihood)


def clearest(pool: Pool, evidence: Evidence) -> dict[int, np.ndarray]:
    return Names.of(pool, evidence).clearest(pool)
