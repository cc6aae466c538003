"""Class names and descriptions as starting knowledge, used only while they deserve it."""

import re
from collections.abc import Sequence

import numpy as np

from fewlabel_models.geometry.neighbours import nearest, unit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.evidence import Evidence

_PLACEHOLDERS = frozenset(
    {"bucket", "category", "class", "cls", "cluster", "code", "group", "id", "intent", "label"}
    | {"lbl", "level", "tag", "target", "topic", "type"}
)
_MIN_AGREEMENT = 0.7  # Chance is one half.
_MIN_SPREAD = 2.0  # Unrelated words mostly score 1 to 2, and the names of real topics over 3.
_NEIGHBOURS = 10


def name_phrase(name: str) -> str:
    """The text to embed for a class name: `cardLost` and `card_lost` become two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_", " ", name)
    return " ".join(spaced.split()) or name


def meaningful(names: Sequence[str]) -> np.ndarray:
    """Mark the names whose words set them apart: not `0`, `class_b`, or `team 1` and `team 2`."""
    words = [
        frozenset(
            word
            for word in re.findall(r"[^\W\d_]+", name_phrase(name).casefold())
            if word not in _PLACEHOLDERS and not (len(word) == 1 and word.isascii())
        )
        for name in names
    ]
    return np.array([bool(own) and words.count(own) == 1 for own in words], bool)


def name_examples(pool: Pool, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The vectors and classes of the names and descriptions that are fit to learn from.

    A name does not read like an item, so each is moved halfway to the pool items nearest to it.
    """
    labels, names = evidence.labels, evidence.names
    vectors, classes = evidence.name_vectors, evidence.name_classes
    usable = np.ones(len(classes), bool)
    named, first_rows = np.unique(classes, return_index=True)
    if len(names):
        usable[first_rows] = meaningful(names)[named]
    vectors, classes = vectors[usable], classes[usable]
    too_few_labels_to_judge = len(np.intersect1d(labels, classes)) < 2
    if too_few_labels_to_judge and not _divide_the_pool(pool, vectors):
        return vectors[:0], classes[:0]
    if len(classes) and len(pool.vectors):
        count = min(_NEIGHBOURS, max(1, len(pool.vectors) // (2 * len(named))))
        around = nearest(vectors, pool.vectors, count).indices
        vectors = unit(vectors + pool.vectors[around].mean(axis=1))
    trusted = _borne_out(pool.vectors[labels >= 0], labels[labels >= 0], vectors, classes)
    return vectors[trusted], classes[trusted]


def _divide_the_pool(pool: Pool, vectors: np.ndarray) -> bool:
    """Whether the pool varies along the names' differences much more than along a random line.

    Words like `foo` and `bar` differ in ways that have nothing to do with the items.
    """
    if min(len(vectors), len(pool.vectors)) < 2:
        return True
    items, names = pool.vectors[:, : pool.base_width], vectors[:, : pool.base_width]
    along_names = items @ unit(names - names.mean(axis=0)).T
    return bool(along_names.var(axis=0).mean() >= _MIN_SPREAD * items.var(axis=0).mean())


def _borne_out(
    items: np.ndarray, labels: np.ndarray, vectors: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Mark the names that the labeled items do not contradict.

    A name's agreement with an item of its class is the share of other classes' names that are
    farther from the item; for the only name, the share of other items that are farther from it.
    A name goes if its own agreement is low, and all go if the mean is.
    """
    agreement = np.full(len(classes), np.nan)
    for row, name_class in enumerate(classes):
        similarities, rivals = items[labels == name_class] @ vectors.T, classes != name_class
        if len(similarities) and rivals.any():
            agreement[row] = np.mean(similarities[:, rivals] < similarities[:, [row]])
        elif len(similarities) and len(others := items[labels != name_class] @ vectors[row]):
            agreement[row] = np.mean(others < similarities[:, [row]])
    tested = agreement[~np.isnan(agreement)]
    if len(tested) and tested.mean() < _MIN_AGREEMENT:
        return np.zeros(len(classes), bool)
    return ~(agreement < _MIN_AGREEMENT)
