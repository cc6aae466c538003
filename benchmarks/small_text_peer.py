"""small-text's active learning of tags, on cached vectors. Run it in an environment of its own.

    python benchmarks/small_text_peer.py WORK/goemotions*.npz -o OUTPUT.json --round 50

Its multi-label rule picks after a first random round, for a class-balanced logistic head a tag.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize
from small_text import (
    CategoryVectorInconsistencyAndRanking,
    PoolBasedActiveLearner,
    SklearnClassifierFactory,
    SklearnDataset,
)


def rows(arrays: Any, size: int, seed: int) -> Iterator[dict[str, object]]:
    centre, tags = arrays["x_train"].mean(axis=0), np.arange(len(arrays["names"]))
    pool, test = (
        SklearnDataset(
            normalize(arrays[f"x_{split}"] - centre),
            csr_matrix([np.isin(arrays["names"], c.split("|")) * 1 for c in arrays[f"y_{split}"]]),
            target_labels=tags,
        )
        for split in ("train", "test")
    )
    head = LogisticRegression(C=10, class_weight="balanced")
    factory = SklearnClassifierFactory(head, len(tags), kwargs={"multi_label": True})
    learner = PoolBasedActiveLearner(
        factory, CategoryVectorInconsistencyAndRanking(pbar=None), pool
    )
    first = np.random.default_rng(seed).permutation(len(pool))[:size]
    learner.initialize_data(first, pool.y[first])
    for rounds in range(2, 17):
        learner.update(pool.y[learner.query(size)])
        if rounds in (2, 4, 8, 16):
            chosen = learner.classifier.predict(test)
            yield {
                "method": "small-text",
                "names": False,
                "seed": seed,
                "labels": rounds * size,
            } | {
                "backbone": str(arrays["backbone"]),
                "micro_f1": f1_score(test.y, chosen, average="micro"),
                "macro_f1": f1_score(test.y, chosen, average="macro", zero_division=0),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vectors", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--round", type=int, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # One for each tag that no item has yet.
    runs = product(options.vectors, options.seeds)
    found = [row for path, seed in runs for row in rows(dict(np.load(path)), options.round, seed)]
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
