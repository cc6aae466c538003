"""Accuracy per label of scikit-activeml's and scikit-learn's methods, on cached backbone vectors.

Run it in a virtual environment of its own (`pip install scikit-activeml`):

    python benchmarks/label_peers.py WORK/sst2*.npz -o WORK/peers/sst2.json --round 8

Each .npz holds one `backbone`'s `x_train`, `y_train`, `x_test`, `y_test` and, if it knows words,
`names` with their vectors `x_names`. Where there is a choice, it favours the peers: they see the
whole training file, their vectors are centred on it, and their head is class-balanced with C = 10,
which was best or near it on held-out training items among C = 1, 10, 100 and 1000, balanced or not.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from datasets import IMBALANCES, imbalance
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import DropQuery, MaxHerding, TypiClust
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

METHODS = ("random", "MaxHerding", "TypiClust", "DropQuery", "SelfTraining", "LabelSpreading")
HERDING_SAMPLE = 3000  # MaxHerding builds a square kernel matrix over its candidates.


@dataclass(frozen=True, eq=False)
class Task:
    """Classes are numbered; row c of `x_names` embeds the name of class c."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    x_names: np.ndarray | None
    class_count: int
    seed: int
    round_size: int

    def known(self, picks: np.ndarray, names: bool) -> tuple[np.ndarray, np.ndarray]:
        """The pool with -1 for unlabeled, followed by the names as labeled examples if wanted."""
        y = np.full(len(self.y_train), -1)
        y[picks] = self.y_train[picks]
        if names and self.x_names is not None:
            return np.vstack([self.x_train, self.x_names]), np.r_[y, : self.class_count]
        return self.x_train, y


def load(path: Path, kind: str | None, seed: int, round_size: int | None) -> Task:
    data = np.load(path)
    classes = np.unique(data["y_train"])
    splits, centre = [], data["x_train"].mean(axis=0)
    for split in ("train", "test"):
        x, y = data[f"x_{split}"], data[f"y_{split}"]
        kept = imbalance(y, kind, seed) if kind else slice(None)
        splits.append((normalize(x[kept] - centre), np.searchsorted(classes, y[kept])))
    x_names = None
    if "names" in data:  # Names lie apart from the items, so they get a centre of their own.
        x_names = data["x_names"][np.argsort(data["names"]), : len(centre)]
        x_names = normalize(x_names - x_names.mean(axis=0))
    return Task(
        *splits[0], *splits[1], x_names, len(classes), seed, round_size or max(len(classes), 10)
    )


def head() -> LogisticRegression:
    return LogisticRegression(C=10, class_weight="balanced", max_iter=300)


def in_rounds(
    task: Task, budget: int, names: bool, query: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    picks = np.zeros(0, int)
    while len(picks) < budget:
        picks = np.r_[picks, query(*task.known(picks, names))]
    return picks


@cache
def choose(method: str, task: Task, budget: int, names: bool) -> np.ndarray:
    """At least `budget` positions in the pool, in the order they are labeled."""
    shuffled = np.random.default_rng(task.seed).permutation(len(task.y_train))
    common = {"missing_label": -1, "random_state": task.seed}
    size = task.round_size
    if method == "MaxHerding":
        # The paper's kernel width. The default, 1 / dimensions, is nearly flat on unit vectors.
        herding = MaxHerding(metric_dict={"gamma": 1.0}, **common)
        sample = shuffled[:HERDING_SAMPLE]
        # It never reads a label's value, so one long batch equals many rounds.
        return sample[herding.query(task.x_train[sample], np.full(len(sample), -1), None, budget)]
    if method == "TypiClust":
        typical = TypiClust(**common)
        return in_rounds(task, budget, names, lambda x, y: typical.query(x, y, batch_size=size))
    if method == "DropQuery":
        drop = DropQuery(cluster_algo_dict={"random_state": task.seed}, **common)
        model = SklearnClassifier(head(), classes=np.arange(task.class_count), **common)
        return in_rounds(task, budget, names, lambda x, y: drop.query(x, y, model, batch_size=size))
    return shuffled


def predict(method: str, task: Task, picks: np.ndarray, names: bool) -> np.ndarray:
    x, y = task.known(picks, names)
    seen = np.unique(y[y >= 0])
    if len(seen) == 1:
        return np.full(len(task.y_test), seen[0])
    if method == "SelfTraining":
        return SelfTrainingClassifier(head()).fit(x, y).predict(task.x_test)
    if method == "LabelSpreading":
        spreading = LabelSpreading(kernel="knn", n_neighbors=15, alpha=0.8, max_iter=100)
        return spreading.fit(x, y).predict(task.x_test)
    return head().fit(x[y >= 0], y[y >= 0]).predict(task.x_test)


def rows(method: str, task: Task, budgets: list[int]) -> Iterator[dict[str, object]]:
    for names in (False, True) if task.x_names is not None else (False,):
        # Of the selection rules only DropQuery consults a model, which the names can inform.
        order = choose(method, task, max(budgets), names and method == "DropQuery")
        for budget in budgets:
            predicted = predict(method, task, order[:budget], names)
            yield {
                "method": method,
                "names": names,
                "seed": task.seed,
                "labels": budget,
                "accuracy": accuracy_score(task.y_test, predicted),
                "macro_f1": f1_score(task.y_test, predicted, average="macro", zero_division=0),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vectors", type=Path, nargs="+")
    parser.add_argument("--round", type=int, help="default: one label a class, at least 10")
    parser.add_argument("-o", "--output", type=Path, required=True, help="JSON rows, added to")
    parser.add_argument("--budgets", type=int, nargs="+", help="default: 1, 2, 4 and 8 rounds")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--imbalance", choices=IMBALANCES, help="drawn afresh with each seed")
    options = parser.parse_args()

    options.output.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(options.output.read_text()) if options.output.exists() else []
    for seed, path in product(options.seeds, options.vectors):
        task = load(path, options.imbalance, seed, options.round)
        budgets = options.budgets or [rounds * task.round_size for rounds in (1, 2, 4, 8)]
        for method in options.methods:
            key = {"method": method, "seed": seed, "backbone": str(np.load(path)["backbone"])}
            results = [row for row in results if not key.items() <= row.items()]
            results += [row | key for row in rows(method, task, budgets)]
            options.output.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
