"""Accuracy per label through fewlabel's own queue and refit.

    python -m benchmarks.labels DATA --work WORK

Writes WORK/ours/SET.json. WORK/SET.npz holds the backbone's vectors, for `label_peers.py`.
"""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

from benchmarks.datasets import IMBALANCES, imbalance
from benchmarks.labeled_sets import SETS, prepare, read_split, through_adapter
from fewlabel.simulation import Plan, labeling_rounds
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.heads.linear import fit_supervised
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.labels import classes
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project
from fewlabel_training.train import train

ROUNDS = (0, 1, 2, 4, 8)


def copy_project(source: Path, target: Path) -> Project:
    def copy(old: str, new: str) -> None:
        unchanging = {"images", "encoders"}.intersection(Path(old).relative_to(source).parts)
        (os.link if unchanging else shutil.copy)(old, new)

    return Project(shutil.copytree(source, target, copy_function=copy))


def one_seed(
    data: Path, work: Path, name: str, kind: str | None, seed: int, scratch: Path
) -> Iterator[dict[str, Any]]:
    arrays = np.load(prepare(data, work, name))
    pool, test = (read_split(data, work, name, split) for split in ("train", "test"))
    project, scored = copy_project(work / name, scratch / "unlabeled"), np.arange(len(test.ids))
    if kind:
        dropped = np.delete(pool.ids, imbalance(pool.labels, kind, seed))
        delete_items(project, dropped.tolist())
        scored = imbalance(test.labels, kind, seed)
    nameless = TrainSettings(seed=seed, learn=LearnSettings(class_names=False))
    train(project, nameless)
    model, backbone_vectors = ServedModel(project).current(), arrays["x_test"][scored]
    vectors = through_adapter(model.bundle, backbone_vectors, test.inputs[scored[0]])
    truth, answers = test.labels[scored], dict(zip(pool.ids, pool.labels.tolist(), strict=True))
    project.close()

    def row(method: str, names: bool, labels: int, predicted: np.ndarray) -> dict[str, Any]:
        return {"method": method, "names": names, "seed": seed, "labels": labels} | {
            "accuracy": accuracy_score(truth, predicted),
            "macro_f1": f1_score(truth, predicted, average="macro", zero_division=0),
        }

    rows = catalog.rows_in(project, ["pool"])  # A row is also the item's place in its file.
    for method, queries, stored in (
        ("search: backbone", backbone_vectors, arrays["x_train"][rows]),
        ("search: fewlabel", vectors, model.workspace.embedded.file.read(rows)),
    ):
        found = pool.labels[rows][nearest(queries, stored, 10).indices]
        yield {"method": method, "seed": seed, "precision_at_10": (found == truth[:, None]).mean()}

    for names in (False, True) if "names" in arrays else (False,):
        run = copy_project(project.folder, scratch / f"names-{names}")
        if names:
            classes.declare(run.task(), arrays["names"].tolist())
            train(run, TrainSettings(seed=seed))
        plan = Plan(rounds=4 if kind else 8, batch=max(10, len(set(answers.values()))))
        for at, (spent, model) in enumerate(labeling_rounds(run, answers, plan)):
            if at in ROUNDS and model.bundle.head is not None:
                top = model.bundle.classify(vectors).top
                yield row("fewlabel", names, spent, np.array(model.bundle.manifest.classes)[top])
                if spent:
                    yield row("labels alone", names, spent, labels_alone(model, vectors))


def labels_alone(model: Model, vectors: np.ndarray) -> np.ndarray:
    """A head on the same encoder and labels, with no names and no pseudo-labels."""
    known = snapshot(model.task)
    labeled = model.workspace.embedded.vectors(known.training.rows)
    head = fit_supervised(labeled, known.training.classes, len(known.classes))
    return np.array(known.classes)[head.probabilities(vectors).argmax(axis=1)]


def result_name(name: str, kind: str | None) -> str:
    return f"{name}-{kind.replace(':', 'to')}.json" if kind else f"{name}.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    versions = ("balanced", *IMBALANCES)
    parser.add_argument("--versions", nargs="+", choices=versions, default=versions)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(5))
    options = parser.parse_args()
    work = options.work.resolve()
    (work / "ours").mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        prepare(options.data, work, name)
    for seed in options.seeds:
        for name in options.sets:
            for kind in (None if each == "balanced" else each for each in options.versions):
                with tempfile.TemporaryDirectory(dir=work) as scratch:
                    new = list(one_seed(options.data, work, name, kind, seed, Path(scratch)))
                output = work / "ours" / result_name(name, kind)
                old = json.loads(output.read_text()) if output.exists() else []
                rows = [row for row in old if row["seed"] != seed] + new
                output.write_text(json.dumps(rows, indent=1))
                print(output.name, "seed", seed, flush=True)


if __name__ == "__main__":
    main()
