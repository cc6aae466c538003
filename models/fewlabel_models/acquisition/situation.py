"""What every acquisition rule is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.evidence import labeled_among
from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.tags.head import TagHead


@dataclass(frozen=True)
class Situation:
    """The state of labeling, as arrays over the pool.

    `labels` is -1 where unlabeled, and `class_count` for "none of these"; for tags it is (n, tags).
    `head` is the served one, which may lag the labels. Picks come from `available`. `pending` items
    are leased to someone.
    """

    pool: Pool
    labels: np.ndarray
    head: LinearHead | TagHead | None
    class_count: int
    available: np.ndarray
    pending: np.ndarray

    @cached_property
    def labeled(self) -> np.ndarray:
        return labeled_among(self.labels)

    @property
    def covered(self) -> np.ndarray:
        """Positions of the items that a person has seen or is about to."""
        return np.flatnonzero(self.labeled | self.pending)

    @property
    def candidates(self) -> np.ndarray:
        """Positions of the items that may be picked, ascending."""
        return np.flatnonzero(self.available & ~self.labeled & ~self.pending)

    @cached_property
    def pool_logits(self) -> np.ndarray | None:
        """(n, answers the head knows), or None until it can tell two apart.

        For tags, the two answers are to give and to withhold the tag that is nearest to its cut.
        """
        if isinstance(self.head, TagHead):
            leads = np.abs(self.head.logits(self.pool.vectors) - logit(self.head.cuts)).min(axis=1)
            return np.c_[leads, np.zeros_like(leads)]
        if self.head is None or self.head.known.sum() < 2:
            return None
        return self.head.logits(self.pool.vectors)[:, self.head.known]

    def logits(self) -> np.ndarray | None:
        """The same for the candidates."""
        return None if self.pool_logits is None else self.pool_logits[self.candidates]


@dataclass(frozen=True)
class Pick:
    """A position in the pool, and a sentence for the person who will label it."""

    index: int
    reason: str
