"""Class names and descriptions as starting knowledge, used only while they deserve it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.special import log_softmax, softmax

from fewlabel_models.geometry.neighbours import nearest, top_k, unit
from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.evidence import Evidence

_PLACEHOLDERS = frozenset(
    {"bucket", "category", "class", "cls", "cluster", "code", "group", "id", "intent", "label"}
    | {"lbl", "level", "tag", "target", "topic", "type"}
)
_MIN_AGREEMENT = 0.7  # Chance is one half.
_MIN_SPREAD = 2.0  # Unrelated words mostly score 1 to 2, and the names of real topics over 3.
_NEIGHBOURS = 10
_FEWEST_PER_CLASS = 4
_SAMPLE = 6000
_MOST_WEIGHED = 500
_STRENGTHS = np.r_[0, np.geomspace(0.1, 4, 9)]  # In logits.
_USUAL_STRENGTH = 0.7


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


@dataclass(frozen=True)
class Names:
    """The `vectors` of the names and descriptions that say something, and their `classes`.

    `directions` (2, D, classes) score an item for each class, with a deviation of one over the
    pool. The first is the wording's own. The second is that of the items which fit it best.
    """

    vectors: np.ndarray
    classes: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, pool: Pool, evidence: Evidence, *, wanted: bool = True) -> "Names":
        vectors, classes = evidence.name_vectors, evidence.name_classes
        usable = np.full(len(classes), wanted, bool)
        if len(evidence.names):
            named, first_rows = np.unique(classes, return_index=True)
            usable[first_rows] &= meaningful(evidence.names)[named]
        vectors, classes = vectors[usable], classes[usable]
        too_few_labels_to_judge = len(np.intersect1d(evidence.labels, classes)) < 2
        if too_few_labels_to_judge and not _divide_the_pool(pool, vectors):
            vectors, classes = vectors[:0], classes[:0]
        directions = np.zeros((2, vectors.shape[1], evidence.class_count), np.float32)
        named = np.unique(classes)
        if len(named) > 1 and len(pool.vectors) >= _FEWEST_PER_CLASS * evidence.class_count:
            wording = np.array([vectors[classes == each].mean(axis=0) for each in named])
            key, count = wording.tobytes(), evidence.class_count
            found = partial(_directions, pool, wording, count)
            directions[..., named] = pool.remembered("names", (key, count), found)
        return cls(vectors, classes, directions)

    def examples(self, pool: Pool, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors and classes of those that `labels` bear out, as examples to learn from.

        A name does not read like an item, so each is moved halfway to the pool items nearest to it.
        """
        vectors, classes = self.vectors, self.classes
        if len(classes) and len(pool.vectors):
            count = min(_NEIGHBOURS, max(1, len(pool.vectors) // (2 * len(np.unique(classes)))))
            around = nearest(vectors, pool.vectors, count).indices
            vectors = unit(vectors + pool.vectors[around].mean(axis=1))
        trusted = _borne_out(pool.vectors[labels >= 0], labels[labels >= 0], vectors, classes)
        if self.expected_weights(pool, labels).any():  # Then a weak name beats no example at all.
            trusted |= ~np.isin(classes, labels)
        return vectors[trusted], classes[trusted]

    def clearest(self, pool: Pool) -> dict[int, np.ndarray]:
        """By class, the positions of the items that fit its name best."""
        if not self.directions.any():
            return {}
        named = np.unique(self.classes)
        scores = pool.vectors @ self.directions.sum(axis=0)[:, named]
        return dict(zip(named.tolist(), _clearest(scores, self.directions.shape[2]), strict=True))

    def expected_weights(self, pool: Pool, labels: np.ndarray) -> np.ndarray:
        """(D, classes): the two directions, each as strong as the pool's `labels` make it."""
        if not self.directions.any():
            return self.directions[0]
        rows = np.flatnonzero((labels >= 0) & (labels < self.directions.shape[2]))
        rows = rows[:: 1 + len(rows) // _MOST_WEIGHED]
        vectors, labels = pool.vectors[rows], labels[rows]
        strengths = np.array(list(product(_STRENGTHS, repeat=2)), np.float32)
        scores = vectors @ self.directions
        odds = -((strengths - _USUAL_STRENGTH) ** 2).sum(axis=1) / 2
        for at, each in enumerate(strengths):
            logits = np.tensordot(each, scores, 1)
            odds[at] += log_softmax(logits, axis=1)[np.arange(len(labels)), labels].sum()
        useful = strengths[odds.argmax()].any()
        return useful * np.tensordot(softmax(odds) @ strengths, self.directions, 1)


def _directions(pool: Pool, wording: np.ndarray, class_count: int) -> np.ndarray:
    """(2, D, named). The second is Rocchio's (1971) feedback, with the clearest items as hits."""
    items = pool.vectors[:: 1 + len(pool.vectors) // max(_SAMPLE, 40 * class_count)]

    def standard(rows: np.ndarray) -> np.ndarray:
        columns = (rows - rows.mean(axis=0)).T
        return columns / ((items @ columns).std() + 1e-9)

    wording[:, pool.base_width :] = 0  # The adapter has never seen such a text.
    own = standard(unit(wording - wording.mean(axis=0)))
    scores = items @ own / ((items @ own).std(axis=0) + 1e-9)
    for _ in range(2):
        found = standard(unit(items[_clearest(scores, class_count)].mean(axis=1)))
        scores = items @ (found + own / 2)
    return np.stack([own, found])


def _clearest(scores: np.ndarray, class_count: int) -> np.ndarray:
    """For each column, the rows where it leads by most: half of an even share of them."""
    leads = scores - np.partition(scores, -2, axis=1)[:, -2:].mean(axis=1, keepdims=True)
    return top_k(leads.T, max(1, len(scores) // (2 * class_count))).indices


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
