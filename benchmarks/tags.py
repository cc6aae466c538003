"""Micro-F1 per label on tags, through fewlabel's own queue and refit.

    python -m benchmarks.tags DATA --work WORK

Writes WORK/ours/SET.json, with the rows of a logistic head for each tag on random labels.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from benchmarks.labeled_sets import TAGGED, candidates, copy_project, for_head, keep_rows
from fewlabel.simulation import Plan, labeling_rounds
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_store.labels import classes
from fewlabel_training.train import train

ROUNDS = (0, 2, 4, 8)


def matrix(cells: np.ndarray, names: np.ndarray) -> np.ndarray:
    return np.array([np.isin(names, cell.split("|")) for cell in cells])


def scores(truth: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    return {
        f"{way}_f1": f1_score(truth, chosen, average=way, zero_division=0)
        for way in ("micro", "macro")
    }


def ours(source: Path, arrays: dict[str, Any], batch: int, seed: int) -> Iterator[dict[str, Any]]:
    first, test = next(iter(arrays.values())), {key: each["x_test"] for key, each in arrays.items()}
    answers = {str(at): cell.split("|") * bool(cell) for at, cell in enumerate(first["y_train"])}
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        project = copy_project(source, Path(scratch, "project"))
        project.task().set_kind("tags")
        classes.declare(project.task(), first["names"].tolist())
        train(project, TrainSettings(seed=seed))
        for at, (spent, model) in enumerate(labeling_rounds(project, answers, Plan(8, batch))):
            if at in ROUNDS:
                found = model.bundle.classify(for_head(model, test))
                truth = matrix(first["y_test"], np.array(model.bundle.manifest.classes))
                right = found.right(truth)[found.accepted]
                yield scores(truth, found.chosen) | {
                    "method": "fewlabel",
                    "names": True,
                    "labels": spent,
                    "backbone": model.bundle.encoder.spec.backbone,
                    "accepted": found.accepted.mean(),
                    "precision": right.mean() if len(right) else None,
                }
        project.close()


def plain(arrays: Any, budgets: list[int], seed: int) -> Iterator[dict[str, Any]]:
    """Class-balanced, with C = 10, on centred vectors."""
    centre, names = arrays["x_train"].mean(axis=0), arrays["names"]
    pool, test = (normalize(arrays[f"x_{split}"] - centre) for split in ("train", "test"))
    truth, order = (
        matrix(arrays["y_test"], names),
        np.random.default_rng(seed).permutation(len(pool)),
    )
    for budget in budgets:
        given, chosen = matrix(arrays["y_train"][order[:budget]], names), np.zeros_like(truth)
        for tag in np.flatnonzero(given.any(axis=0)):
            head = LogisticRegression(C=10, class_weight="balanced")
            chosen[:, tag] = head.fit(pool[order[:budget]], given[:, tag]).predict(test)
        row = {"method": "random", "names": False, "labels": budget}
        yield row | scores(truth, chosen) | {"backbone": str(arrays["backbone"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--sets", nargs="+", choices=TAGGED, default=TAGGED)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(5))
    options = parser.parse_args()
    work = options.work.resolve()
    for name in options.sets:
        arrays, batch = candidates(options.data, work, name), TAGGED[name]
        for seed in options.seeds:
            new = list(ours(work / name, arrays, batch, seed))
            for each in arrays.values():
                new += plain(each, [rounds * batch for rounds in (2, 4, 8, 16)], seed)
            keep_rows(work / "ours" / f"{name}.json", new, seed)


if __name__ == "__main__":
    main()
