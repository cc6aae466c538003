"""The options that every speed benchmark takes, and the projects they share, each built once.

Projects and their timings are kept in WORK/speed. Remove that folder after changing the code.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.labeled_sets import Split, read_split
from benchmarks.speed import synthetic
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.atomic import staged
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items.file_import import add_path
from fewlabel_store.project import Project

POOL_LABELS = 1000
ON_SECOND_BACKBONE = ("sst2", "trec")  # A project with both comes to choose that one.


def run(*arguments: object) -> tuple[float, dict]:
    """A whole `fewlabel` command: its seconds and its JSON."""
    command = [sys.executable, "-m", "fewlabel", *map(str, arguments), "--json"]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started, json.loads(done.stdout)


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    peer: str
    only: list[str]

    @classmethod
    def from_arguments(cls, description: str | None, parts: list[str]) -> "Bench":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", type=Path)
        parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
        parser.add_argument("--peer", default=sys.executable, help="A Python that has the peer")
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
        given = parser.parse_args()
        (given.work / "speed").mkdir(parents=True, exist_ok=True)
        return cls(given.data.resolve(), given.work.resolve(), given.peer, given.only)

    def split(self, name: str, split: str) -> Split:
        return read_split(self.data, self.work, name, split)

    def path(self, name: str, split: str) -> Path:
        self.split(name, split)
        if not (self.data / name).is_dir():
            return self.work / "images" / name / split
        return self.data / name / f"{split}.csv"

    def project(self, name: str, *options: str) -> Path:
        """A public set with 8 random labels a class, or 80 in all, trained with `options`.

        It has one default backbone alone, which is the one that the peers serve.
        """
        folder = self.work / "speed" / "".join([name, *options])
        if not folder.exists():
            with staged(folder, durable=False) as draft:
                if options:
                    shutil.copytree(self.project(name), draft)
                else:
                    add_path(draft, self._few_labels(name), ReadOptions())
                backbones = modality_of(Project(draft).kind).backbones
                pinned = "--backbone", backbones[name in ON_SECOND_BACKBONE]
                seconds, result = run("train", "--project", draft, *(options or pinned))
                print(f"Trained {folder.name} in {seconds:.0f} s. {result['reason']}", flush=True)
                if "--distill" in options:  # The student is measured even if it was turned down.
                    run(
                        "models",
                        "promote",
                        Registry(Project(draft)).versions()[-1],
                        "--project",
                        draft,
                    )
        return folder

    def vector_project(self, count: int) -> tuple[Path, dict[str, float]]:
        """Synthetic vectors with random labels, and the seconds that `add` and `train` took."""
        folder = self.work / "speed" / f"vectors-{count}"
        timings = folder.with_suffix(".json")
        if not timings.exists():
            shutil.rmtree(folder, ignore_errors=True)
            synthetic.write_pool(pool := folder.with_suffix(".npy"), count)
            seconds = {"add": run("add", pool, "--project", folder)[0]}
            vectors, classes = synthetic.draw(min(POOL_LABELS, count // 10), seed=0)
            with (labeled := folder.with_suffix(".jsonl")).open("w") as file:
                for vector, label in zip(vectors.tolist(), classes.tolist(), strict=True):
                    print(json.dumps({"vector": vector, "label": f"c{label}"}), file=file)
            run("add", labeled, "--project", folder)
            seconds["train"] = run("train", "--project", folder)[0]
            timings.write_text(json.dumps(seconds))
        return folder, json.loads(timings.read_text())

    def _few_labels(self, name: str) -> Path:
        pool, random = self.split(name, "train"), np.random.default_rng(0)
        classes = np.unique(pool.labels)
        labels = np.full(len(pool.ids), "", object)
        for each in classes:
            members = np.flatnonzero(pool.labels == each)
            labels[random.permutation(members)[: max(8, 80 // len(classes))]] = each
        path = self.work / "speed" / f"{name}-pool"
        if isinstance(pool.inputs[0], bytes):
            for file, content, label in zip(pool.ids, pool.inputs, labels, strict=True):
                (path / label).mkdir(parents=True, exist_ok=True)
                (path / label / file).write_bytes(content)
            return path
        with path.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(pool.inputs, labels, strict=True)])
        return path.with_suffix(".csv")
