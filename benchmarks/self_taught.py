"""The UFLDL self-taught learning exercise, through the command line.

    python -m benchmarks.self_taught MNIST.npz

The file holds MNIST's 60,000 training digits in their published order, as `images` and `labels`.
RICA learns from digits 1-50,000 without labels. The head learns the digits 0-4 from images
50,001-55,000 and is scored on those among 55,001-60,000. As in the exercise, there is no adapter.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.scratch_sets import write_images

RICA = ("--backbone", "none", "--objective", "rica")
UNTRAINED = ("--steps", "1", "--learning-rate", "1e-12")


def fewlabel(project: Path, *arguments: str | Path) -> dict:
    command = [sys.executable, "-m", "fewlabel", *arguments, "--project", project, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def score(title: str, project: Path, test: Path, *options: str) -> None:
    fewlabel(project, "train", "--no-adapter", *options)
    scores = fewlabel(project, "evaluate", test)
    low, high = scores["accuracy_interval"]
    print(f"{title:16}{scores['accuracy']:.2%} ({low:.2%} to {high:.2%})", flush=True)


def write_table(path: Path, images: np.ndarray, labels: np.ndarray) -> Path:
    header = ",".join(["label", *(f"pixel{at}" for at in range(images[0].size))])
    rows = np.column_stack([labels, images.reshape(len(images), -1)])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument(
        "--unlabeled", type=int, default=50_000, choices=range(1, 50_001), metavar="N"
    )
    arguments = parser.parse_args()
    with np.load(arguments.mnist) as data:
        images, labels = data["images"].reshape(-1, 28, 28), data["labels"]
    train, test = (at + np.flatnonzero(labels[at : at + 5000] < 5) for at in (50_000, 55_000))

    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        rica, random, pixels = root / "rica", root / "random", root / "pixels"
        unlabeled = write_images(root / "unlabeled", images[: arguments.unlabeled])
        fewlabel(rica, "add", unlabeled, "--pretrain-only")
        fewlabel(rica, "add", write_images(root / "train", images[train], labels[train]))
        shutil.copytree(rica, random)
        held_out = write_images(root / "test", images[test], labels[test])
        score("RICA", rica, held_out, *RICA)
        score("Random filters", random, held_out, *RICA, *UNTRAINED)

        table = write_table(root / "train.csv", images[train], labels[train])
        fewlabel(pixels, "add", table, "--numeric")
        held_out = write_table(root / "test.csv", images[test], labels[test])
        score("Raw pixels", pixels, held_out, "--whitening", "mean")


if __name__ == "__main__":
    main()
