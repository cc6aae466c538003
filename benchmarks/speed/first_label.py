"""The wait from `add` of 100,000 texts to the first item offered.

    python -m benchmarks.speed.first_label DATA --work WORK

Each text joins two of Banking77's. The backbone has been exported before, for another project.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.projects import Bench, run
from fewlabel_learning.versions.registry import Registry
from fewlabel_store.project import Project
from tests.samples import write_csv
from tests.servers import eventually, serving

TEXTS = 100_000


def first_item(bench: Bench, scratch: Path) -> None:
    """The server is running already, as it is for someone who uses the page."""
    texts, folder = bench.split("banking77", "train").inputs, scratch / "project"
    pairs = np.random.default_rng(0).integers(len(texts), size=(TEXTS, 2))
    write_csv(scratch / "pool.csv", ["text"], [[f"{texts[a]} {texts[b]}"] for a, b in pairs])
    with serving(project=folder) as server:
        started = time.perf_counter()
        adding = run("add", scratch / "pool.csv", "--project", folder)[0]
        command = [sys.executable, "-m", "fewlabel", "train", "--project", folder]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as training:
            eventually(lambda: Registry(Project(folder)).serving().current, 300)
            eventually(lambda: server.post("/next-to-label", json={"count": 1}).is_success)
            whole = time.perf_counter() - started
            training.terminate()
    print(f"The first item came after {whole:.1f} s, of which `add` took {adding:.1f} s.")


def main() -> None:
    bench = Bench.from_arguments(__doc__, [])
    bench.project("banking77")
    with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
        first_item(bench, Path(scratch))


if __name__ == "__main__":
    main()
