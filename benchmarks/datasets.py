"""Imbalanced versions of a labeled data set."""

import numpy as np

IMBALANCES = ("long-tailed", "99:1")
_FEWEST = 2


def imbalance(labels: np.ndarray, kind: str, seed: int) -> np.ndarray:
    """Ascending positions of the items to keep.

    The seed puts the classes in a random order, the same for any split with the same classes, so
    apply it to the training and the test labels alike. Every class keeps at least two items.

    - `long-tailed`: the share of its items that a class keeps falls geometrically along that order,
      from all to one in 100.
    - `99:1`: the first half of the classes keep all their items and the others one in 99.
    """
    random = np.random.default_rng(seed)
    classes = random.permutation(np.unique(labels))
    shares = {
        "long-tailed": np.geomspace(1, 1 / 100, len(classes)),
        "99:1": np.where(np.arange(len(classes)) < len(classes) / 2, 1, 1 / 99),
    }[kind]
    kept = []
    for name, share in zip(classes, shares, strict=True):
        members = random.permutation(np.flatnonzero(labels == name))
        kept.append(members[: max(_FEWEST, round(share * len(members)))])
    return np.sort(np.concatenate(kept))
