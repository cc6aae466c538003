"""A fitted model, with ordinary and shifted inputs that it has never seen."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter

from benchmarks.labeled_sets import prepare, read_split
from fewlabel_learning.fitting.drift_reference import fit_reference
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.drift.reference import Reference
from fewlabel_models.drift.territory import Territory
from fewlabel_models.geometry.neighbours import graph
from fewlabel_models.geometry.pool import GRAPH_DEGREE, Pool
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.learner import Learned, LearnSettings, learn
from fewlabel_models.runtime.classified import Classified
from fewlabel_store.project import Project
from fewlabel_training.networks.adapter import train_adapter

WITHHELD_CLASSES = 7
LABELS_PER_CLASS = 8
VALIDATION_LABELS = 200
TRAFFIC = 2000
SPOILED_IMAGES = 300
SPOILS = (("blur", 0.5), ("blur", 1), ("noise", 10), ("noise", 20))


@dataclass(frozen=True)
class Scene:
    """`ordinary` and `shifted` hold positions in `vectors` and `labels`."""

    name: str
    pool: Pool
    pool_labels: np.ndarray
    learned: Learned
    vectors: np.ndarray
    labels: np.ndarray
    ordinary: np.ndarray
    shifted: dict[str, np.ndarray]
    shares: tuple[float, ...]  # Of a window that is shifted.
    compared: str  # The share at which other tools are run.

    @property
    def reserve_size(self) -> int:
        return len(self.pool.vectors) // 9

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.learned.head.probabilities(self.vectors)

    def classified(self, territory: Territory | None = None) -> Classified:
        located = territory.locate(self.vectors) if territory else None
        answers = self.learned.head.answers(self.vectors)
        return Classified.of(answers, self.learned.thresholds, located)

    def reference(self, reserved: np.ndarray) -> Reference:
        captured = np.zeros(len(self.pool_labels), bool)
        found = fit_reference(
            self.pool, self.pool_labels, self.learned, self.vectors[reserved], captured=captured
        )
        assert found is not None
        return found


def banking(data: Path, work: Path, seed: int) -> Scene:
    """The two files are shuffled together, since their class shares differ."""
    vectors, labels = _both_files(prepare(data, work, "banking77"))
    random = np.random.default_rng(seed)
    labels = random.permutation(labels.max() + 1)[labels]
    novel = labels > labels.max() - WITHHELD_CLASSES
    fitted = _fitted(vectors, labels, random.permutation(np.flatnonzero(~novel)), seed)
    shifted = {"novel": np.flatnonzero(novel)}
    return Scene(f"Banking77 draw {seed}", *fitted, shifted, (0.05, 0.1, 0.2), "10%")


def cifar(data: Path, work: Path, seed: int) -> Scene:
    """The spoiled images are copies of test images that appear nowhere else."""
    vectors, labels = _both_files(file := prepare(data, work, "cifar10"))
    originals = len(np.load(file)["y_train"]) + np.arange(SPOILED_IMAGES)
    usable = np.random.default_rng(seed).permutation(np.delete(np.arange(len(labels)), originals))
    shifted = {}
    for kind, strength in SPOILS:
        shifted[f"{kind} {strength}"] = len(labels) + np.arange(SPOILED_IMAGES)
        vectors = np.vstack([vectors, _spoiled_vectors(data, work, kind, strength)])
        labels = np.r_[labels, labels[originals]]
    fitted = _fitted(vectors, labels, usable, seed)
    return Scene(f"CIFAR-10 draw {seed}", *fitted, shifted, (0.3, 1), "30%")


def _both_files(file: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(file) as arrays:
        names = np.r_[arrays["y_train"], arrays["y_test"]]
        return np.r_[arrays["x_train"], arrays["x_test"]], np.unique(names, return_inverse=True)[1]


def _fitted(base: np.ndarray, labels: np.ndarray, usable: np.ndarray, seed: int) -> tuple:
    """The shuffled `usable` positions make the pool, the validation labels and ordinary inputs."""
    size = (len(usable) - TRAFFIC - VALIDATION_LABELS) * 9 // 10
    own, validation, ordinary = np.split(usable, [size, size + VALIDATION_LABELS])
    adapter = train_adapter(base[own], seed=seed)
    with torch.no_grad():
        vectors = adapter(torch.from_numpy(base)).numpy()
    pool = Pool(vectors[own], graph(vectors[own], GRAPH_DEGREE), adapter.base_width)
    classes = int(labels[own].max()) + 1
    given = np.where(np.arange(size) < LABELS_PER_CLASS * classes, labels[own], -1)
    no_names = ([], vectors[:0], labels[:0])
    evidence = Evidence(
        classes, given, *no_names, vectors[validation], labels[validation], vectors[:0], 0.95
    )
    learned = learn(pool, evidence, LearnSettings(), seed=seed)
    return pool, given, learned, vectors, labels, ordinary


def _spoiled_vectors(data: Path, work: Path, kind: str, strength: float) -> np.ndarray:
    file = work / f"cifar10-{kind}-{strength}.npy"
    if not file.exists():
        backbone = ServedModel(Project(work / "cifar10")).current().lineup.first.encoder
        images = read_split(data, work, "cifar10", "test").inputs[:SPOILED_IMAGES]
        np.save(file, backbone.embed([_spoil(x, kind, strength, n) for n, x in enumerate(images)]))
    return np.load(file)


def _spoil(content: bytes, kind: str, strength: float, seed: int) -> bytes:
    """`strength` is a standard deviation: in pixels for blur, in levels of 255 for noise."""
    image, saved = Image.open(io.BytesIO(content)).convert("RGB"), io.BytesIO()
    if kind == "blur":
        image = image.filter(ImageFilter.GaussianBlur(strength))
    else:
        noise = np.random.default_rng(seed).normal(0, strength, np.shape(image))
        image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).round().astype(np.uint8))
    image.save(saved, "PNG")
    return saved.getvalue()
