"""Fashion-MNIST with no backbone: how long `train` takes, and accuracy by labels from the queue.

    python -m benchmarks.from_scratch FOLDER [--items N] [--steps N] [--seed N]

FOLDER holds the four published .gz files. The pool is the first N training images, with their
labels hidden until the queue asks for them. Accuracy is on the 10,000 test images.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.scratch_sets import fashion_mnist, png
from fewlabel.cli.console import ConsoleProgress
from fewlabel.simulation import Plan, add_unlabeled, labeling_rounds, scorer
from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.answers import Answer
from fewlabel_store.files.sources.records import Record, Source
from fewlabel_store.project import Project
from fewlabel_training.train import train


def as_source(images: np.ndarray, labels: np.ndarray) -> Source:
    records = [
        Record(where=f"image {at}", input=png(pixels), id=str(at), answer=Answer.of(str(label)))
        for at, (pixels, label) in enumerate(zip(images, labels, strict=True))
    ]
    return Source("image", lambda: iter(records), total=len(records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pretrain = PretrainSettings(steps=arguments.steps)
    settings = TrainSettings(backbone="none", seed=arguments.seed, pretrain=pretrain)
    progress = ConsoleProgress()

    with tempfile.TemporaryDirectory() as temporary:
        project = Project(Path(temporary), create=True, sqlite_only=True)
        pool = as_source(*fashion_mnist(arguments.folder, "train", arguments.items))
        answers = add_unlabeled(project, pool)
        wall, cpu = time.perf_counter(), time.process_time()
        train(project, settings, progress)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"train: {wall:.0f} s, {cpu:.0f} s of CPU", flush=True)

        test = as_source(*fashion_mnist(arguments.folder, "t10k"))
        measure = scorer(ServedModel(project).current(), test, progress)
        for spent, model in labeling_rounds(project, answers, Plan(rounds=10, batch=10)):
            if model.bundle.head is not None:
                print(f"{spent:3} labels: {measure(spent, model).accuracy:.1%}", flush=True)


if __name__ == "__main__":
    main()
