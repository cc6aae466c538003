"""The public sets as fewlabel projects whose labels are hidden. Each is embedded once."""

import csv
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_learning.embedding.engines import in_parallel
from fewlabel_models.chunks import batches
from fewlabel_models.heads.class_names import name_phrase
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.modalities.preprocessing import INPUT_NAME
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.encoder import GRAPH_FILE, Encoder
from fewlabel_models.runtime.sessions import open_session
from fewlabel_store.items.catalog import find_rows
from fewlabel_store.project import Project

SETS = ("banking77", "hwu64", "agnews", "cifar10")


@dataclass(frozen=True)
class Split:
    ids: list[str]
    inputs: list[Input]
    labels: np.ndarray


def read_split(data: Path, work: Path, name: str, split: str) -> Split:
    if name != "cifar10":
        with (data / name / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        labels = np.array([row["label"] for row in rows])
        return Split(list(map(str, range(len(rows)))), [row["text"] for row in rows], labels)
    if not (work / "images").exists():
        with tarfile.open(data / "cifar10.tar.gz") as archive:
            archive.extractall(work / "images", filter="data")
    paths = sorted((work / "images/cifar10" / split).glob("*/*.png"), key=lambda path: path.name)
    labels = np.array([path.parent.name for path in paths])
    return Split([path.name for path in paths], [path.read_bytes() for path in paths], labels)


def fewlabel(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "fewlabel", *map(str, arguments)], check=True)


def prepare(data: Path, work: Path, name: str) -> Path:
    """Run `add` and `train` on the unlabeled training file. Returns the backbone's vectors."""
    vectors, folder = work / f"{name}.npz", work / name
    if vectors.exists():
        return vectors
    train, test = (read_split(data, work, name, split) for split in ("train", "test"))
    fewlabel("add", _without_labels(train, work / f"{name}-pool"), "--project", folder)
    fewlabel("train", "--project", folder, "--no-adapter")
    project = Project(folder)
    backbone = Encoder.load(next(project.encoders.iterdir()))
    arrays = {
        "x_train": EmbeddedItems(project, backbone).vectors(
            np.array(find_rows(project, train.ids))
        ),
        "y_train": train.labels,
        "x_test": np.vstack(list(in_parallel(backbone.embed, batches(test.inputs, 32)))),
        "y_test": test.labels,
    }
    if backbone.spec.kind == "text":
        names = np.unique(train.labels)
        arrays |= {"names": names, "x_names": backbone.embed(list(map(name_phrase, names)))}
    np.savez(vectors, allow_pickle=False, **arrays)
    return vectors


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


def through_adapter(bundle: Bundle, backbone_vectors: np.ndarray, first: Input) -> np.ndarray:
    """What the bundle's encoder gives, without running its backbone again.

    `first` is the raw input of the first vector, to check that against the whole encoder.
    """
    model = onnx.load(bundle.folder / GRAPH_FILE)
    made = [node for node in model.graph.node if node.output[0].startswith("adapter/")]
    nodes = made[1:]  # The first is the backbone's last, which feeds the adapter.
    ends = [(f"adapter/{INPUT_NAME}", None), (model.graph.node[-1].input[0], None)]
    source, result = (onnx.helper.make_tensor_value_info(n, 1, shape) for n, shape in ends)
    weights = [each for each in model.graph.initializer if each.name.startswith("adapter/")]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "adapter", [source], [result], weights))
    vectors = open_session(model.SerializeToString()).run(None, {source.name: backbone_vectors})[0]
    np.testing.assert_allclose(vectors[0], bundle.encoder.embed([first])[0], atol=1e-5)
    return vectors
