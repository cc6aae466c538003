"""The whole story on scikit-learn's handwritten digits (Alpaydin and Kaynak, 1998)."""

import base64
import io
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from fewlabel.simulation import ANNOTATOR, Plan, add_unlabeled, labeling_rounds, scorer
from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_models.answers import Answer
from fewlabel_models.errors import Conflict
from fewlabel_models.progress import Progress
from fewlabel_store.database.schema import items, labels
from fewlabel_store.files.sources.records import Record, Source
from fewlabel_store.project import Project
from fewlabel_training.train import train

LABELS = 50
_BATCH = 10
_BASELINE_DRAWS = 20
_MARKER = "demo"


@dataclass(frozen=True)
class DemoResult:
    accuracy: float
    baseline_accuracy: float  # The mean over several random draws of the labels.
    labels: int
    held_out: int
    example: str  # A held-out digit, as base64.
    example_label: str


def run_demo(folder: Path, progress: Progress) -> DemoResult:
    digits = load_digits()
    pool_pixels, test_pixels, pool_labels, test_labels = train_test_split(
        digits.data / 16, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )
    project = _fresh_project(folder)
    answers = add_unlabeled(project, _as_images(pool_pixels, pool_labels))
    train(project, TrainSettings(backbone=NO_BACKBONE), progress)
    *_, (spent, model) = labeling_rounds(project, answers, Plan(LABELS // _BATCH, _BATCH), progress)
    point = scorer(_as_images(test_pixels, test_labels), progress)(spent, model)

    rng, baselines = np.random.default_rng(0), []
    for _ in range(_BASELINE_DRAWS):
        drawn = rng.choice(len(pool_labels), LABELS, replace=False)
        fitted = LogisticRegression(C=10, max_iter=1000).fit(pool_pixels[drawn], pool_labels[drawn])
        baselines.append(fitted.score(test_pixels, test_labels))
    return DemoResult(
        accuracy=point.accuracy,
        baseline_accuracy=float(np.mean(baselines)),
        labels=spent,
        held_out=len(test_labels),
        example=base64.b64encode(_png(test_pixels[0])).decode(),
        example_label=str(test_labels[0]),
    )


def _fresh_project(folder: Path) -> Project:
    """Replace an earlier demo only if nobody has added anything to it."""
    marker = folder / _MARKER
    if marker.is_file():
        earlier = Project(folder, sqlite_only=True)
        untouched = _holds_only_the_demo(earlier)
        earlier.close()
        if untouched:
            shutil.rmtree(folder)
    if folder.exists() and any(folder.iterdir()):
        raise Conflict(
            f"{folder} holds work that the demo would overwrite. Serve it with `fewlabel serve "
            f"--project {folder}`, or give the demo another folder with --project."
        )
    project = Project(folder, create=True, sqlite_only=True)
    marker.touch()
    return project


def _holds_only_the_demo(project: Project) -> bool:
    additions = (~items.c.id.startswith("digit-"), labels.c.annotator != ANNOTATOR)
    with project.database.read() as connection:
        return not any(connection.scalar(sa.select(sa.exists().where(a))) for a in additions)


def _png(pixels: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray((pixels.reshape(8, 8) * 255).round().astype(np.uint8)).save(encoded, "PNG")
    return encoded.getvalue()


def _as_images(pixels: np.ndarray, digits: np.ndarray) -> Source:
    records = [
        Record(
            where=f"digit {at}", input=_png(each), id=f"digit-{at}", answer=Answer.of(str(digit))
        )
        for at, (each, digit) in enumerate(zip(pixels, digits, strict=True))
    ]
    return Source("image", lambda: iter(records), total=len(records))
