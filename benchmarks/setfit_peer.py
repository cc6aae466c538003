"""SetFit on a set's CSV files. Run it in an environment of its own (`pip install setfit`).

    python benchmarks/setfit_peer.py TRAIN.csv TEST.csv
    python benchmarks/setfit_peer.py TRAIN.csv TEST.csv --budgets 16 32 --seeds 0 1 --tags

It learns from every labeled row, or from each of `--budgets` random ones. For each run it prints a
line of JSON, with the scores and the seconds spent loading and training.
"""

import argparse
import csv
import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

sys.path.pop(0)  # SetFit needs Hugging Face's `datasets`, not the module beside this file.


def labeled(path: Path, tags: bool) -> tuple[np.ndarray, np.ndarray]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] or tags]
    return np.array([row["text"] for row in rows], object), np.array([r["label"] for r in rows])


def predicted(
    backbone: str, texts: list[str], labels: np.ndarray, test: list[str], seed: int
) -> tuple[np.ndarray, float]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    started = time.monotonic()
    strategy = "one-vs-rest" if labels.ndim == 2 else None
    head = {"head_params": {"class_weight": "balanced"}} if strategy else {}
    model = SetFitModel.from_pretrained(backbone, multi_target_strategy=strategy, **head)
    examples = Dataset.from_dict({"text": texts, "label": labels.tolist()})
    with tempfile.TemporaryDirectory() as scratch:
        settings = TrainingArguments(
            output_dir=scratch, num_iterations=5, save_strategy="no", report_to="none", seed=seed
        )
        Trainer(model=model, args=settings, train_dataset=examples).train()
    seconds = time.monotonic() - started
    return np.asarray(model.predict(test, as_numpy=True)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--budgets", type=int, nargs="+", default=[None])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--tags", action="store_true", help="Labels are joined by a vertical bar")
    options = parser.parse_args()
    (texts, labels), (test, truth) = (
        labeled(p, options.tags) for p in (options.train, options.test)
    )
    if options.tags:
        names = sorted({tag for cell in labels for tag in cell.split("|") if tag})
        labels, truth = (
            np.array([np.isin(names, c.split("|")) * 1 for c in each]) for each in (labels, truth)
        )
    prompt = "query: " if "e5" in options.backbone else ""
    for seed, budget in product(options.seeds, options.budgets):
        drawn = np.random.default_rng(seed).permutation(len(texts))[:budget]
        given = (prompt + texts[drawn]).tolist(), labels[drawn], (prompt + test).tolist()
        answers, seconds = predicted(options.backbone, *given, seed)
        row = {"method": "SetFit", "names": False, "backbone": options.backbone, "seed": seed}
        row |= {
            "labels": len(drawn),
            "accuracy": accuracy_score(truth, answers),
            "seconds": seconds,
        }
        for way in ("micro", "macro"):
            row[f"{way}_f1"] = f1_score(truth, answers, average=way, zero_division=0)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
