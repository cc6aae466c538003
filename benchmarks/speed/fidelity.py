"""Accuracy of the served int8 backbone against float32, and of a student against the full model.

    python -m benchmarks.speed.fidelity DATA --work WORK

Both sides get the same five draws of labels. An interval is for the paired difference, at 95%, and
adds the variance among test items to that among draws.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.speed.projects import Bench
from fewlabel_learning.embedding.engines import in_parallel
from fewlabel_learning.fitting.material import gather
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.chunks import batches
from fewlabel_models.heads.learner import LearnSettings, learn
from fewlabel_models.heads.linear import fit_supervised
from fewlabel_models.modalities.inputs import Input, modality_of
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.labels.snapshot import Labeled, snapshot
from fewlabel_store.project import Project
from fewlabel_training.backbones.pretrained import export_backbone
from fewlabel_training.corpora.project_corpus import read_inputs
from tests.small_pools import in_memory

DRAWS = 5
PER_CLASS = 8
MOST_IMAGES = 1000


def report(title: str, right: np.ndarray, baseline: np.ndarray) -> None:
    """Both say which test items each draw got right: (draws, items)."""
    gaps = 100.0 * right - 100.0 * baseline
    margin = (
        1.96 * sum(gaps.mean(axis).var(ddof=1) / gaps.shape[1 - axis] for axis in (0, 1)) ** 0.5
    )
    scores = f"{right.mean():.1%} against {baseline.mean():.1%}"
    print(f"  {title}: {scores}, {gaps.mean():+.2f} ± {margin:.2f} points", flush=True)


def embed(encoder: Encoder, inputs: list[Input]) -> np.ndarray:
    return np.vstack(list(in_parallel(encoder.embed, batches(inputs, 32))))


def draws(labels: np.ndarray, per_class: int) -> list[np.ndarray]:
    """Positions of `per_class` random items of each class, for each draw."""
    random = np.random.default_rng(0)
    members = (random.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels))
    drawn = np.array([np.resize(each, DRAWS * per_class) for each in members])
    return [each.ravel() for each in np.split(drawn, DRAWS, axis=1)]


def precisions(bench: Bench, name: str, inputs: list[Input], truth: np.ndarray) -> None:
    pool = bench.split(name, "train")
    classes, labels = np.unique(pool.labels, return_inverse=True)
    corpus, right = in_memory("image" if name == "cifar10" else "text", pool.inputs), {}
    for precision in ("auto", "fp32"):
        with tempfile.TemporaryDirectory() as folder:
            export_backbone(
                modality_of(corpus.kind).backbones[0], corpus, Path(folder), precision=precision
            )
            encoder = Encoder.load(Path(folder))
        scored, hits = embed(encoder, inputs), []
        for draw in draws(labels, PER_CLASS):
            vectors = embed(encoder, [pool.inputs[at] for at in draw])
            head = fit_supervised(vectors, labels[draw], len(classes))
            hits.append(classes[head.predict(scored)] == truth)
        right[encoder.spec.precision] = np.array(hits)
    report("int8 against float32", right["int8"], right["fp32"])


def student(bench: Bench, name: str, inputs: list[Input], truth: np.ndarray) -> None:
    """Each encoder's whole method: its adapter, pseudo-labels and head, with no class names."""
    pool, classes = bench.split(name, "train"), np.unique(truth)
    answers = dict(zip(pool.inputs, classes.searchsorted(pool.labels), strict=True))
    spaces = [
        ServedModel(Project(bench.project(name, *o))).current().workspace
        for o in (["--distill"], [])
    ]
    materials = [gather(each, snapshot(each.project.task()), transductive=False) for each in spaces]
    rows = np.intersect1d(*(each.working.rows for each in materials))
    known = np.array([answers[each] for each in read_inputs(spaces[0].project, rows)])
    right = []
    for material in materials:
        scored, hits = embed(material.workspace.encoder, inputs), []
        for draw in draws(known, max(PER_CLASS, 80 // len(classes))):
            labels = material.working.labels(Labeled(rows[draw], known[draw]))
            evidence = replace(material.evidence, labels=labels)
            learned = learn(
                material.working.pool, evidence, LearnSettings(class_names=False), seed=0
            )
            hits.append(classes[learned.head.predict(scored)] == truth)
        right.append(np.array(hits))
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
