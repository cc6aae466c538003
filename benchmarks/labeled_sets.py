"""The public sets as fewlabel projects whose labels are hidden. Each is embedded once."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_learning.embedding.engines import in_parallel
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.chunks import batches
from fewlabel_models.heads.class_names import name_phrase
from fewlabel_models.modalities.inputs import Input
from fewlabel_store.items.catalog import find_rows
from fewlabel_store.project import Project

CLUSTERED = ("banking77", "hwu64", "agnews", "cifar10")
DEVELOPED_ON = ("sst2", "tweet-sentiment", "trec", "trashnet")
HELD_OUT = ("tweet-emotion", "long-reviews", "tnews-zh", "steel")
SETS = (*CLUSTERED, *DEVELOPED_ON, *HELD_OUT)
ROUND = dict(zip(SETS, (77, 64, 10, 10, 8, 8, 16, 6, 8, 8, 15, 6), strict=True))
ROUND["spoken-digits"] = 10
"""How many labels are bought between two refits."""
TAGGED = {"nlupp-banking": 25, "goemotions": 50}
"""The same for the sets of tags."""


@dataclass(frozen=True)
class Split:
    ids: list[str]
    inputs: list[Input]
    labels: np.ndarray


def read_split(data: Path, work: Path, name: str, split: str) -> Split:
    if (data / name).is_dir():
        with (data / name / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        labels = np.array([row["label"] for row in rows])
        return Split(list(map(str, range(len(rows)))), [row["text"] for row in rows], labels)
    if not (work / "images" / name).exists():
        with tarfile.open(data / f"{name}.tar.gz") as archive:
            archive.extractall(work / "images", filter="data")
    paths = sorted((work / "images" / name / split).glob("*/*"), key=lambda path: path.name)
    labels = np.array([path.parent.name for path in paths])
    ids = [path.name for path in paths]
    if len(set(ids)) < len(ids):
        ids = [f"{at:05}{path.suffix}" for at, path in enumerate(paths)]
    return Split(ids, [path.read_bytes() for path in paths], labels)


def fewlabel(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "fewlabel", *map(str, arguments)], check=True)


def prepare(data: Path, work: Path, name: str, backbone: str | None = None) -> Path:
    """Run `add` and `train` on the unlabeled training file. Returns the first backbone's vectors.

    Those of each later candidate lie beside them: SET.npz, then SET.1.npz.
    """
    vectors, folder = work / f"{name}.npz", work / name
    if vectors.exists():
        return vectors
    train, test = (read_split(data, work, name, split) for split in ("train", "test"))
    fewlabel("add", _without_labels(train, work / f"{name}-pool"), "--project", folder)
    fewlabel(
        "train", "--project", folder, "--no-adapter", *["--backbone", backbone] * bool(backbone)
    )
    project = Project(folder)
    rows = np.array(find_rows(project, train.ids))
    for at, space in reversed(list(enumerate(ServedModel(project).current().lineup.all))):
        encoder = space.encoder
        arrays = {
            "backbone": np.array(encoder.spec.backbone),
            "x_train": space.embedded.vectors(rows),
            "y_train": train.labels,
            "x_test": np.vstack(list(in_parallel(encoder.embed, batches(test.inputs, 32)))),
            "y_test": test.labels,
        }
        if space.understands_words:
            names = np.unique([tag for cell in train.labels for tag in cell.split("|") if tag])
            templates = encoder.modality.name_templates
            named = [space.name_vector(name_phrase(each), templates) for each in names]
            arrays |= {"names": names, "x_names": np.array(named)}
        np.savez(work / f"{name}.{at}.npz" if at else vectors, allow_pickle=False, **arrays)
    return vectors


def candidates(data: Path, work: Path, name: str) -> dict[str, Any]:
    """The arrays of each candidate, by backbone, cheapest first."""
    paths = [prepare(data, work, name), *sorted(work.glob(f"{name}.?.npz"))]
    return {str(arrays["backbone"]): arrays for arrays in (dict(np.load(path)) for path in paths)}


def for_head(model: Model, backbone_vectors: dict[str, np.ndarray]) -> np.ndarray:
    """What the encoder that the head reads gives, without running its backbone again."""
    encoder = model.bundle.encoder
    return encoder.adapt(backbone_vectors[encoder.spec.backbone])


def copy_project(source: Path, target: Path) -> Project:
    def copy(old: str, new: str) -> None:
        parts = Path(old).relative_to(source).parts
        unchanging = parts[0] in ("images", "encoders") or old.endswith(".onnx")
        (os.link if unchanging else shutil.copy)(old, new)

    return Project(shutil.copytree(source, target, copy_function=copy))


def keep_rows(output: Path, new: list[dict[str, Any]], seed: int) -> None:
    """Put a seed's results in the place of its earlier ones."""
    old = json.loads(output.read_text()) if output.exists() else []
    rows = [row for row in old if row["seed"] != seed] + [row | {"seed": seed} for row in new]
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(rows, indent=1))
    print(output.name, "seed", seed, flush=True)


def _without_labels(split: Split, path: Path) -> Path:
    if isinstance(split.inputs[0], bytes):
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        for name, content in zip(split.ids, split.inputs, strict=True):
            (path / name).write_bytes(bytes(content))  # type: ignore[arg-type]
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *zip(split.ids, split.inputs, strict=True)])
    return path.with_suffix(".csv")
