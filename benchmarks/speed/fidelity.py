"""Accuracy of the served int8 backbone against float32, and of a student against the full model.

    python -m benchmarks.speed.fidelity DATA --work WORK

Both backbones get the same draws of 8 labels a class and the same head. An interval is for the
paired difference, at 95%, over the test items.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed.projects import Bench
from fewlabel import Model
from fewlabel_models.chunks import batches
from fewlabel_models.encoder import Encoder
from fewlabel_models.head import fit_supervised
from fewlabel_models.inputs import Input
from fewlabel_store import versions
from fewlabel_store.project import Project
from fewlabel_training.corpus import Corpus
from fewlabel_training.encoders.backbones import DEFAULTS, export_backbone
from fewlabel_training.engines import in_parallel

DRAWS = 5
PER_CLASS = 8
MOST_IMAGES = 1000


def report(title: str, right: np.ndarray, baseline: np.ndarray) -> None:
    gaps = 100 * (right - baseline)
    margin = 1.96 * gaps.std(ddof=1) / len(gaps) ** 0.5
    scores = f"{right.mean():.1%} against {baseline.mean():.1%}"
    print(f"  {title}: {scores}, {gaps.mean():+.2f} ± {margin:.2f} points", flush=True)


def embed(encoder: Encoder, inputs: list[Input]) -> np.ndarray:
    return np.vstack(list(in_parallel(encoder.embed, batches(inputs, 32))))


def precisions(bench: Bench, name: str, inputs: list[Input], truth: np.ndarray) -> None:
    pool, random = bench.split(name, "train"), np.random.default_rng(0)
    classes = np.unique(pool.labels)
    members = (random.permutation(np.flatnonzero(pool.labels == each)) for each in classes)
    drawn = np.array([np.resize(each, DRAWS * PER_CLASS) for each in members])
    labels = np.repeat(np.arange(len(classes)), PER_CLASS)
    corpus, right = Corpus.of("image" if name == "cifar10" else "text", pool.inputs), {}
    for precision in ("auto", "fp32"):
        with tempfile.TemporaryDirectory() as folder:
            export_backbone(DEFAULTS[corpus.kind], corpus, Path(folder), precision=precision)
            encoder = Encoder.load(Path(folder))
        scored, hits = embed(encoder, inputs), []
        for draw in np.split(drawn, DRAWS, axis=1):
            vectors = embed(encoder, [pool.inputs[at] for at in draw.ravel()])
            head = fit_supervised(vectors, labels, len(classes))
            hits.append(classes[head.predict(scored)] == truth)
        right[encoder.spec.precision] = np.mean(hits, axis=0)
    report("int8 against float32", right["int8"], right["fp32"])


def student(bench: Bench, name: str, inputs: list[Input], truth: np.ndarray) -> None:
    right = []
    for options in (["--distill"], []):
        model = Model(versions.folder(Project(bench.project(name, *options))))
        found = in_parallel(model.predict, batches(inputs, 32))
        right.append(1.0 * (np.array([each.label for part in found for each in part]) == truth))
    report("the student against the full model", *right)


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["banking77", "hwu64", "agnews", "cifar10"])
    for name in bench.only:
        test = bench.split(name, "test")
        kept = slice(MOST_IMAGES if name == "cifar10" else None)
        print(name)
        precisions(bench, name, test.inputs[kept], test.labels[kept])
        student(bench, name, test.inputs[kept], test.labels[kept])


if __name__ == "__main__":
    main()
