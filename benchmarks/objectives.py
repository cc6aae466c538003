"""What each objective, fine-tuning and consistency add to a head with a few random labels.

    python -m benchmarks.objectives [--images FOLDER] [--texts FOLDER] [--vectors] [--steps N]

`--images` takes Fashion-MNIST's .gz files, `--texts` a train.csv and a test.csv with `text` and
`label` columns, and `--vectors` uses scikit-learn's digits as 64 columns. Every row is a base
encoder under a logistic head on the same labels, with no adapter and no pseudo-labels.
"""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.scratch_sets import fashion_mnist, png
from fewlabel_learning.fitting.pretrain_settings import FineTuneSettings, PretrainSettings
from fewlabel_models.heads.linear import fit_supervised
from fewlabel_models.modalities.inputs import Input, Kind, modality_of
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.backbones.pretrained import export_backbone
from fewlabel_training.loop.fine_tuning import fine_tune
from fewlabel_training.loop.pretraining import OBJECTIVES, pretrain
from tests.small_pools import in_memory


@dataclass(frozen=True)
class Task:
    kind: Kind
    pool: list[Input]
    pool_labels: np.ndarray
    test: list[Input]
    test_labels: np.ndarray
    labels_per_class: int


def images(folder: Path) -> Task:
    pool, labels = fashion_mnist(folder, "train", 5000)
    test, truth = fashion_mnist(folder, "t10k", 3000)
    return Task("image", [png(x) for x in pool], labels, [png(x) for x in test], truth, 10)


def texts(folder: Path) -> Task:
    def read(name: str, column: str) -> list:
        with (folder / name).open(encoding="utf-8", newline="") as file:
            return [row[column] for row in csv.DictReader(file)]

    names, labels = np.unique(read("train.csv", "label"), return_inverse=True)
    truth = np.searchsorted(names, read("test.csv", "label"))
    return Task("text", read("train.csv", "text"), labels, read("test.csv", "text"), truth, 5)


def vectors() -> Task:
    digits = load_digits()
    rows, labels = list(digits.data.astype(np.float32)), digits.target
    return Task("vector", rows[::2], labels[::2], rows[1::2], labels[1::2], 5)


def encoders(task: Task, chosen: np.ndarray, steps: int, work: Path) -> Iterator[str]:
    """Write each encoder to `work / "encoder"` in turn, and yield its title."""
    corpus, folder = in_memory(task.kind, task.pool), work / "encoder"
    labeled = in_memory(task.kind, corpus.read(chosen.tolist()))
    candidates = {"untrained": PretrainSettings(steps=1, learning_rate=1e-12)} | {
        name: PretrainSettings(objective=name, steps=steps)
        for name in OBJECTIVES
        if name != ("rica" if task.kind == "text" else "next-token")
    }
    for title, settings in candidates.items():
        pretrain(corpus, settings, folder, checkpoints=work, seed=0)
        yield title
    for backbone in ["none", modality_of("text").backbones[0]] if task.kind == "text" else ["none"]:
        if backbone != "none":
            export_backbone(backbone, corpus, folder)
            yield f"{backbone}, frozen"
        for weight in (0, 1):
            tuning, labels = FineTuneSettings(consistency=weight), task.pool_labels[chosen]
            fine_tune(backbone, corpus, labeled, labels, tuning, folder, checkpoints=work, seed=0)
            yield f"{backbone}, fine-tuned, λ = {weight}"


def compare(task: Task, steps: int) -> None:
    rng, classes = np.random.default_rng(0), np.unique(task.pool_labels)
    members = (rng.permutation(np.flatnonzero(task.pool_labels == each)) for each in classes)
    chosen = np.concatenate([each[: task.labels_per_class] for each in members])
    print(f"{task.kind}s: {len(task.pool)} unlabeled, {len(chosen)} labels, {len(task.test)} test")
    with tempfile.TemporaryDirectory() as temporary:
        for title in encoders(task, chosen, steps, Path(temporary)):
            encoder = Encoder.load(Path(temporary) / "encoder")
            examples = encoder.embed([task.pool[at] for at in chosen])
            head = fit_supervised(examples, task.pool_labels[chosen], len(classes))
            predicted = head.probabilities(encoder.embed(task.test)).argmax(axis=1)
            print(f"  {np.mean(predicted == task.test_labels):.1%}  {title}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--texts", type=Path)
    parser.add_argument("--vectors", action="store_true")
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()
    if arguments.vectors:
        compare(vectors(), arguments.steps)
    if arguments.images:
        compare(images(arguments.images), arguments.steps)
    if arguments.texts:
        compare(texts(arguments.texts), arguments.steps)


if __name__ == "__main__":
    main()
