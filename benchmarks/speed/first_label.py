"""The waits from `add` to the first item offered, and from a label to the refitted model.

    python -m benchmarks.speed.first_label DATA --work WORK

Each text joins two of Banking77's. The backbones have been exported before, for another project.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed.pools import serving_copy
from benchmarks.speed.projects import Bench, run
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.atomic import staged
from fewlabel_store.project import Project
from tests.samples import write_csv
from tests.servers import eventually, serving

TEXTS, REFITTED, LABELS = 100_000, 20_000, 616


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


def refitted_project(bench: Bench) -> tuple[Path, list[dict[str, str]]]:
    """With the default settings and 8 labels a class, and the answers that it lacks."""
    pool, folder = bench.split("banking77", "train"), bench.work / "speed" / "refitted"
    random = np.random.default_rng(0)
    firsts = random.integers(len(pool.ids), size=REFITTED)
    seconds = [random.choice(np.flatnonzero(pool.labels == pool.labels[at])) for at in firsts]
    texts = [f"{pool.inputs[a]} {pool.inputs[b]}" for a, b in zip(firsts, seconds, strict=True)]
    labels = pool.labels[firsts].tolist()
    if not folder.exists():
        rows = [[at, text, labels[at] * (at < LABELS)] for at, text in enumerate(texts)]
        write_csv(table := folder.with_suffix(".csv"), ["id", "text", "label"], rows)
        with staged(folder, durable=False) as draft:
            run("add", table, "--project", draft)
            run("train", "--project", draft)
    return folder, [{"id": str(at), "label": labels[at]} for at in range(REFITTED)]


def refits(folder: Path, answers: list[dict[str, str]]) -> None:
    """Nothing asks for the refit: the server notices the label by itself."""
    with serving_copy(folder) as (server, _):
        waits: list[float] = []
        for item in server.call("/next-to-label", count=6, purpose="train")["items"]:
            time.sleep(waits[-1] if waits else 3)  # A server rests as long as its last fit took.
            before, started = server.get("/model").json()["model_version"], time.perf_counter()
            server.call("/labels", labels=[answers[int(item["id"])]])
            eventually(lambda old=before: server.get("/model").json()["model_version"] != old)
            waits.append(time.perf_counter() - started)
    first, *later = waits
    print(f"A label was served after {median(later):.1f} s ({min(later):.1f}-{max(later):.1f}).")
    print(f"A new server's first took {first:.1f} s.")


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["first", "refit"])
    refitted = refitted_project(bench)  # This also fills the cache of exports.
    for _ in range(3 * ("first" in bench.only)):
        with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
            first_item(bench, Path(scratch))
    if "refit" in bench.only:
        refits(*refitted)


if __name__ == "__main__":
    main()
