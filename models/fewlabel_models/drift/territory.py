"""Where an input lies among the pool's items, told from a bounded set of prototypes.

Each is a blend of several items, so that a bundle holds no item's own vector.
"""

import zlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.geometry.prototypes import BLEND, blends_of, principal_axes

UNFAMILIAR_SHARE = 0.05
MIN_HELD_OUT = 30
MAX_PROTOTYPES = 1024
MAX_TAUGHT = 64

SPOT = np.dtype([("cell", "<i2"), ("distance", "<f4")])
"""An input's nearest prototype, and one minus their inner product."""

_AXES = 128
_SMALL_POOL, _FOLDS = 500, 10
_MAX_SET_ASIDE = 1000
_ROUNDING = 1e-5  # An item's distance to itself is not quite zero.


@dataclass(frozen=True)
class Located:
    """For n inputs, all (n,). `cell` and `pool_distance` leave the taught prototypes out."""

    cell: np.ndarray
    pool_distance: np.ndarray
    distance: np.ndarray
    unfamiliar: np.ndarray

    def part(self, rows: slice | np.ndarray) -> "Located":
        return Located(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Iterable["Located"]) -> "Located":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Territory:
    """The pool as `prototypes` (k, a) along `axes` (d, a), which read a vector's first d numbers.

    These owe nothing to labels, so most refits leave them as they are. `taught` (t, d) adds what
    people have labeled outside them. `spots` and the rising `distances` describe inputs from the
    pool's distribution that shaped no prototype: the first without `taught`, the second with it.
    """

    axes: np.ndarray
    prototypes: np.ndarray
    taught: np.ndarray
    spots: np.ndarray
    distances: np.ndarray

    @classmethod
    def fit(
        cls,
        pool: np.ndarray,
        *,
        labeled: np.ndarray,
        newcomers: np.ndarray,
        held_out: np.ndarray,
        base_width: int,
        remembered: Callable[[Hashable, Callable[[], "Territory"]], "Territory"] | None = None,
    ) -> "Territory":
        """`labeled` (n,) marks rows of `pool`; `newcomers` are from traffic and have been taught.

        With too few `held_out` vectors the pool's own stand in, by their base vectors alone, since
        the adapter has drawn the pool's items closer together than new ones would be.
        `remembered` may keep, by a key, what depends on `pool` alone.
        """
        if len(held_out) < MIN_HELD_OUT:
            pool, newcomers = pool[:, :base_width], newcomers[:, :base_width]
            if len(pool) < _SMALL_POOL:
                return cls._in_folds(pool, newcomers)
            order = np.random.default_rng(0).permutation(len(pool))
            aside, kept = np.split(order, [min(_MAX_SET_ASIDE, len(pool) // 5)])
            pool, labeled, held_out = pool[kept], labeled[kept], pool[aside]
        bare = remembered(pool.shape, partial(cls._of, pool)) if remembered else cls._of(pool)
        plain = bare._measured(held_out)
        outliers = plain.locate(pool[labeled]).unfamiliar
        taught = np.vstack([pool[labeled][outliers], newcomers])
        taught = blends_of(taught, MAX_TAUGHT, np.vstack([pool, newcomers]))
        return replace(plain, taught=taught)._measured(held_out)

    @classmethod
    def _of(cls, pool: np.ndarray) -> "Territory":
        if len(pool) <= BLEND * _AXES:  # Axes of the items themselves would span some exactly.
            axes = principal_axes(blends := blends_of(pool, _AXES, pool), _AXES)
            prototypes = unit(blends @ axes)
        else:
            turned = pool @ (axes := principal_axes(pool, _AXES))
            prototypes = blends_of(turned, MAX_PROTOTYPES, turned)
        return cls(axes, prototypes, pool[:0], np.empty(0, SPOT), np.empty(0))

    @classmethod
    def _in_folds(cls, pool: np.ndarray, newcomers: np.ndarray) -> "Territory":
        """Each item is placed by the prototypes of the other items, as a new input would be."""
        whole, spots = cls._of(pool), np.empty(len(pool), SPOT)
        folds = np.random.default_rng(0).permutation(len(pool)) % _FOLDS
        for held in (folds == each for each in np.unique(folds)):
            others = cls._of(pool[~held])
            found, cells = (
                others.locate(pool[held]),
                whole.locate(others.prototypes @ others.axes.T),
            )
            spots[held] = _spots(cells.cell[found.cell], found.distance)
        taught = blends_of(newcomers, MAX_TAUGHT, np.vstack([pool, newcomers]))
        return replace(whole, taught=taught, spots=spots, distances=np.sort(spots["distance"]))

    def _measured(self, held_out: np.ndarray) -> "Territory":
        found = self.locate(held_out)
        spots = _spots(found.cell, found.pool_distance)
        return replace(self, spots=spots, distances=np.sort(found.distance))

    @cached_property
    def key(self) -> int:
        """The same for two territories whose cells are the same."""
        return zlib.crc32(self.spots["cell"].tobytes())

    @cached_property
    def familiar_count(self) -> int:
        """How many of `distances` count as familiar, so that at most 5% of new inputs do not."""
        count = len(self.distances)
        return min(count, count + 1 - int(UNFAMILIAR_SHARE * (count + 1)))

    @cached_property
    def farthest_familiar(self) -> float:
        return float(self.distances[: self.familiar_count].max(initial=0)) + _ROUNDING

    def locate(self, vectors: np.ndarray) -> Located:
        vectors = vectors[:, : len(self.axes)]
        similarities = vectors @ self.axes @ self.prototypes.T
        distance = pool_distance = 1 - similarities.max(axis=1)
        if len(self.taught):
            distance = np.minimum(distance, 1 - (vectors @ self.taught.T).max(axis=1))
        return Located(
            similarities.argmax(axis=1), pool_distance, distance, distance > self.farthest_familiar
        )


def _spots(cells: np.ndarray, distances: np.ndarray) -> np.ndarray:
    spots = np.empty(len(cells), SPOT)
    spots["cell"], spots["distance"] = cells, distances
    return spots
