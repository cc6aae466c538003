"""Accuracy per label through fewlabel's own queue and refit.

    python -m benchmarks.labels DATA --work WORK

Writes WORK/ours/SET.json. WORK/SET*.npz hold the backbones' vectors, for `label_peers.py`.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

from benchmarks.datasets import IMBALANCES, imbalance
from benchmarks.labeled_sets import (
    ROUND,
    SETS,
    candidates,
    copy_project,
    for_head,
    keep_rows,
    prepare,
    read_split,
)
from fewlabel.simulation import Plan, labeling_rounds
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.labels import classes
from fewlabel_training.train import next_settings, train

ROUNDS = (0, 1, 2, 4, 8)


def one_seed(
    data: Path, work: Path, name: str, kind: str | None, seed: int, scratch: Path
) -> Iterator[dict[str, Any]]:
    """Without names, the classes get numbers in their place."""
    arrays = candidates(data, work, name)
    first = next(iter(arrays.values()))
    ids, labels = read_split(data, work, name, "train").ids, first["y_train"]
    project = copy_project(work / name, scratch / "unlabeled")
    scored = imbalance(first["y_test"], kind, seed) if kind else slice(None)
    if kind:
        delete_items(project, np.delete(ids, imbalance(labels, kind, seed)).tolist())
    train(project, next_settings(project, {"seed": seed, "adapter": True}))
    truth, test = (
        first["y_test"][scored],
        {key: each["x_test"][scored] for key, each in arrays.items()},
    )

    rows = catalog.rows_in(project, ["pool"])  # A row is also the item's place in its file.
    space, unadapted = ServedModel(project).current().lineup.first, first["x_test"][scored]
    for method, queries, stored in (
        ("search: backbone", unadapted, first["x_train"][rows]),
        ("search: fewlabel", space.encoder.adapt(unadapted), space.embedded.file.read(rows)),
    ):
        found = labels[rows][nearest(queries, stored, 10).indices]
        yield {"method": method, "seed": seed, "precision_at_10": (found == truth[:, None]).mean()}
    project.close()

    real = np.unique(labels).tolist()
    for names in (False, True):
        run = copy_project(project.folder, scratch / f"names-{names}")
        called = dict(zip(real, real if names else map(str, range(len(real))), strict=True))
        if names:
            classes.declare(run.task(), real)
            refit(ServedModel(run))
        answers = {each: called[label] for each, label in zip(ids, labels, strict=True)}
        expected = [called[label] for label in truth]
        plan = Plan(rounds=4 if kind else 8, batch=ROUND[name])
        for at, (spent, model) in enumerate(labeling_rounds(run, answers, plan)):
            if at in ROUNDS and model.bundle.head is not None:
                top = model.bundle.classify(for_head(model, test)).top
                predicted = np.array(model.bundle.manifest.classes)[top]
                yield {"method": "fewlabel", "names": names, "seed": seed, "labels": spent} | {
                    "accuracy": accuracy_score(expected, predicted),
                    "macro_f1": f1_score(expected, predicted, average="macro", zero_division=0),
                    "backbone": model.bundle.encoder.spec.backbone,
                }
        run.close()


def result_name(name: str, kind: str | None) -> str:
    return f"{name}-{kind.replace(':', 'to')}.json" if kind else f"{name}.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--sets", nargs="+", choices=ROUND, default=SETS)
    versions = ("balanced", *IMBALANCES)
    parser.add_argument("--versions", nargs="+", choices=versions, default=["balanced"])
    parser.add_argument("--seeds", type=int, nargs="*", default=range(5))
    parser.add_argument("--backbone", help="Pin one, for the sets that WORK does not hold yet")
    options = parser.parse_args()
    work = options.work.resolve()
    for name in options.sets:
        prepare(options.data, work, name, options.backbone)
    for seed in options.seeds:
        for name in options.sets:
            for kind in (None if each == "balanced" else each for each in options.versions):
                with tempfile.TemporaryDirectory(dir=work) as scratch:
                    new = list(one_seed(options.data, work, name, kind, seed, Path(scratch)))
                keep_rows(work / "ours" / result_name(name, kind), new, seed)


if __name__ == "__main__":
    main()
