"""Batch `embed`, `predict` and the pool's pass beside sentence-transformers and transformers.

    python -m benchmarks.speed.batch DATA --work WORK --peer PYTHON

Our commands are timed whole, start-up and output included. The peer's time is its encoding alone.
"""

import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.speed.projects import Bench, run
from fewlabel_learning.embedding.embedded_items import EmbeddedItems
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items import catalog
from fewlabel_store.items.file_import import add_path
from fewlabel_store.project import Project

ROUNDS = 3
IMAGES = 400


def pool_pass(trained: Path, source: Path, folder: Path) -> tuple[float, int]:
    """What `train` does with its encoder: from the store to vectors on disk."""
    count = add_path(folder, source, ReadOptions()).added
    encoder = Encoder.load(Registry(Project(trained)).folder())
    project, started = Project(folder), time.perf_counter()
    EmbeddedItems(project, encoder).fill(catalog.rows_in(project, SEARCHABLE))
    return time.perf_counter() - started, count


def compare(bench: Bench, name: str, scratch: Path) -> None:
    project, source = bench.project(name), bench.path(name, "train")
    if source.is_dir():
        (scratch / "images").mkdir()
        for path in sorted(source.glob("*/*"), key=lambda path: path.name)[:IMAGES]:
            shutil.copy(path, scratch / "images")
        source = scratch / "images"
    seconds = defaultdict(list)
    for turn in range(ROUNDS):
        script = Path(__file__).with_name("batch_peer.py")
        printed = subprocess.check_output([bench.peer, script, source], stderr=subprocess.DEVNULL)
        seconds["peer"].append(float(printed))
        for command, output in (("embed", "out.npy"), ("predict", "out.csv")):
            taken, _ = run(command, source, "-o", scratch / output, "--project", project)
            seconds[command].append(taken)
        taken, count = pool_pass(project, source, scratch / f"pool-{turn}")
        seconds["pool pass"].append(taken)
    print(f"{name}, {count} inputs")
    for title, each in seconds.items():
        ratio, spread = median(seconds["peer"]) / median(each), f"{min(each):.1f}-{max(each):.1f} s"
        print(f"  {title:10} {count / median(each):7.1f}/s ({spread}; {ratio:.1f}x)", flush=True)


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["banking77", "agnews", "cifar10"])
    for name in bench.only:
        with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
            compare(bench, name, Path(scratch))


if __name__ == "__main__":
    main()
