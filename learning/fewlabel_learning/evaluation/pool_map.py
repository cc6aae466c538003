"""A sample of the pool on a plane, where alike items lie together.

Reserved items stay off it: their place and colour would be a suggestion.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from fewlabel_learning.evaluation.shared_results import shared
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_store.items import catalog
from fewlabel_store.items.catalog import Item
from fewlabel_store.labels.snapshot import snapshot

_LAID_OUT, _LABELED_ADDED = 1500, 1000
_COMPONENTS = 40
_FEWEST_FOR_TSNE = 10

Places = list[tuple[float, float]]


@dataclass(frozen=True)
class Point:
    item: Item
    x: float
    y: float
    predicted: Answer | None


def pool_map(model: Model) -> list[Point]:
    """The layout is kept while encoder and items stay the same; labels and classes are today's."""
    project, file = model.project, model.workspace.embedded.file
    pool = catalog.rows_in(project, ["pool"])
    rows = np.random.default_rng(0).permutation(pool[file.has(pool)])[:_LAID_OUT]
    if not len(rows):
        return []
    vectors = file.read(rows)
    stamp = f"{model.bundle.encoder.spec.version} {hashlib.sha256(rows.tobytes()).hexdigest()}"
    places = np.array(shared(model.task, "map", Places, lambda: stamp, lambda: layout(vectors)))

    labeled = snapshot(model.task).training.rows
    added = labeled[~np.isin(labeled, rows) & file.has(labeled)][-_LABELED_ADDED:]
    if len(added):  # Each goes amid its nearest neighbours; a median ignores one far away.
        near = nearest(file.read(added), vectors, 3).indices
        places = np.vstack([places, np.median(places[near], axis=1)])
        rows = np.concatenate([rows, added])

    predicted: list[Answer | None] = [None] * len(rows)
    if model.bundle.head is not None:
        labels = model.bundle.classify(file.read(rows)).labels(model.class_names())
        predicted = [Answer.of(label, machine=True) for label in labels]
    found = catalog.describe(model.task, rows)
    return [
        Point(found[row], x, y, name)
        for row, (x, y), name in zip(rows.tolist(), places.tolist(), predicted, strict=True)
        if row in found
    ]


def layout(vectors: np.ndarray) -> Places:
    """t-SNE (van der Maaten and Hinton 2008) of (n, d) vectors, scaled to the unit square."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if not np.ptp(vectors, axis=0).any():
        return [(0.5, 0.5)] * len(vectors)
    padded = np.pad(vectors, ((0, 0), (0, 1)))  # One feature alone would give one component.
    places = PCA(min(_COMPONENTS, *padded.shape), random_state=0).fit_transform(padded)
    if len(vectors) >= _FEWEST_FOR_TSNE:
        tsne = TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, angle=0.7, random_state=0)
        places = tsne.fit_transform(places)
    places = places[:, :2].astype(np.float64)
    scaled = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    return [(x, y) for x, y in scaled.round(4).tolist()]
