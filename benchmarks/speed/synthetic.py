"""Clustered vectors that stand in for a large pool's embeddings."""

from pathlib import Path

import numpy as np

DIMENSIONS = 384
CLASSES = 50
_GROUPS_PER_CLASS = 40
_BLOCK = 50_000


def draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors and their classes. Every seed draws from the same distribution.

    Each class is a mix of groups that overlap their neighbours. Variance falls off along the axes
    of a random rotation, as it does in real embeddings.
    """
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = 0.55 * world.standard_normal((CLASSES, 1, DIMENSIONS), np.float32)
    centres = centres + 0.55 * world.standard_normal((CLASSES, _GROUPS_PER_CLASS, DIMENSIONS))
    rotation = np.linalg.qr(world.standard_normal((DIMENSIONS, DIMENSIONS))).Q
    mixing = (rotation / np.sqrt(np.arange(5, DIMENSIONS + 5))[:, None]).astype(np.float32)
    classes = random.integers(CLASSES, size=count)
    near = centres.astype(np.float32)[classes, random.integers(_GROUPS_PER_CLASS, size=count)]
    vectors = (near + random.standard_normal(near.shape, np.float32)) @ mixing
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), classes


def write_pool(path: Path, count: int) -> np.ndarray:
    """Write a .npy file of `count` vectors, and return their classes."""
    matrix = np.lib.format.open_memmap(path, "w+", np.float32, (count, DIMENSIONS))
    classes = np.empty(count, np.int64)
    for start in range(0, count, _BLOCK):
        part = slice(start, start + _BLOCK)
        matrix[part], classes[part] = draw(len(classes[part]), seed=1 + start)
    return classes
