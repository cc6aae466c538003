"""Pools of clustered unit vectors with known classes, for testing learning and acquisition."""

import numpy as np

from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.runtime.classified import Classified

WIDTH = 24


def clusters(sizes, noise=0.15, seed=0):
    """Class c is scattered around axis c."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    scatter = np.random.default_rng(seed).normal(size=(len(labels), WIDTH))
    return unit(np.eye(WIDTH)[labels] + noise * scatter), labels


def pool_of(vectors):
    return Pool(vectors, graph(vectors, GRAPH_DEGREE), vectors.shape[1])


def reveal(truth, per_class):
    """Labels for the first few items of each class, -1 for the rest."""
    labels = np.full(len(truth), -1)
    for one in np.unique(truth):
        labels[np.flatnonzero(truth == one)[:per_class]] = one
    return labels


def evidence_of(
    labels,
    class_count,
    names=(),
    name_vectors=None,
    name_classes=None,
    validation=None,
    width=WIDTH,
):
    nothing = np.zeros((0, width), np.float32), np.zeros(0, int)
    name_vectors = nothing[0] if name_vectors is None else name_vectors.astype(np.float32)
    name_classes = np.arange(len(name_vectors)) if name_classes is None else np.array(name_classes)
    known = (names, name_vectors, name_classes, *(validation or nothing))
    return Evidence(class_count, labels, *known, nothing[0], 0.95)


def classified(head, territory, vectors):
    thresholds = np.full(head.class_count, 0.9)
    return Classified.of(head.answers(vectors), thresholds, territory.locate(vectors))
