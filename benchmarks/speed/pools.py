"""Large pools of synthetic vectors: scaling, the queue, refits, search and memory.

    python -m benchmarks.speed.pools DATA --work WORK --peer PYTHON

Ours is timed through HTTP; the peers run in process, on the vectors that our encoder gave.
"""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import faiss
import numpy as np
import psutil

from benchmarks.speed import synthetic
from benchmarks.speed.load import load
from benchmarks.speed.projects import Bench
from fewlabel_models.cores import usable_cores
from fewlabel_store import items
from fewlabel_store.project import Project
from fewlabel_store.snapshot import snapshot
from fewlabel_training.served import ServedModel
from fewlabel_training.workspace import SEARCHABLE
from tests.servers import Server, serving

SIZES = (1000, 100_000, 1_000_000)
QUERIES = 200
PEER_SECONDS = 60


@contextmanager
def serving_copy(project: Path) -> Iterator[tuple[Server, Path]]:
    copy = project.with_name(f"{project.name}-served")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project, copy)
    try:
        with serving(project=copy, workers=usable_cores()) as server:
            server.headers["Connection"] = "close"  # So that every worker gets its share.
            yield server, copy
    finally:
        shutil.rmtree(copy)


def timed(work: Callable[[], object], times: int) -> list[float]:
    """The seconds of each run."""
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return seconds


def peer_seconds(bench: Bench, project: Path, methods: list[str]) -> None:
    opened = Project(project)
    rows, known = items.rows_in(opened, SEARCHABLE), snapshot(opened).training
    labels = np.full(rows[-1] + 1, -1)
    labels[known.rows] = known.classes
    vectors = ServedModel(opened).current().workspace.embedded.file.read(rows)
    np.savez(file := bench.work / "speed/peer.npz", x=vectors, y=labels[rows])
    for method in methods:
        command = [bench.peer, Path(__file__).with_name("pool_peers.py"), file, method]
        try:
            seconds = f"{float(subprocess.check_output(command, timeout=PEER_SECONDS)):.2f}"
        except subprocess.TimeoutExpired:
            seconds = f"stopped after {PEER_SECONDS}"
        print(f"  {method}: {seconds} s", flush=True)


def queue(server: Server) -> None:
    seconds = timed(lambda: server.call("/next-to-label", count=20), 21)
    print(f"  /next-to-label: {1000 * median(seconds):.0f} ms (the first: {seconds[0]:.2f} s)")


def refit(server: Server) -> None:
    def label_and_wait() -> None:
        item = offered.pop()
        server.call("/labels", labels=[{"id": item["id"], "label": "c0"}])
        version = server.call("/refit")["model_version"]
        assert server.call("/predict", inputs=[query])["model_version"] == version not in seen
        seen.add(version)

    offered, seen = server.call("/next-to-label", count=7, purpose="train")["items"], set()
    query = synthetic.draw(1, seed=2)[0][0].tolist()
    seconds = timed(label_and_wait, len(offered))
    print(
        f"  from a label to its served head: {median(seconds):.2f} s (at most {max(seconds):.2f})"
    )


def adding(server: Server) -> None:
    new = synthetic.draw(50, seed=3)[0].tolist()
    seconds = timed(lambda: server.call("/items", items=[{"input": new.pop()}]), len(new))
    print(f"  adding one item: {1000 * median(seconds):.1f} ms")


def search(server: Server, project: Project) -> None:
    queries = synthetic.draw(QUERIES, seed=4)[0].tolist()
    bodies = [{"inputs": [query], "k": 10} for query in queries]
    load(f"{server.url}/search", bodies, clients=8, count=2 * QUERIES)
    ours = load(f"{server.url}/search", bodies, clients=1, count=2 * QUERIES).median_ms
    found = [server.call("/search", **body)["results"][0] for body in bodies]

    vectors = np.array(server.call("/embed", inputs=queries)["embeddings"], np.float32)
    matrix, present = ServedModel(project).current().workspace.embedded.file.view()
    assert present.all()
    exact = faiss.IndexFlatIP(matrix.shape[1])
    exact.add(matrix)
    one_by_one = iter(vectors[:, None])
    theirs = 1000 * median(timed(lambda: exact.search(next(one_by_one), 10), 20))
    recall = [
        np.isin(truth, items.find_rows(project, [hit["id"] for hit in hits])).mean()
        for truth, hits in zip(exact.search(vectors, 10)[1], found, strict=True)
    ]
    error = np.std(recall, ddof=1) / len(recall) ** 0.5
    print(f"  /search: {ours:.2f} ms, recall at 10 of {np.mean(recall):.3f} ± {error:.3f}")
    print(f"  faiss, exact: {theirs:.2f} ms ({theirs / ours:.1f}x)")


def memory(server: Server) -> None:
    """Proportional set size: a page that several workers map counts once."""
    parent = psutil.Process(server.process.pid)
    used = sum(each.memory_full_info().pss for each in [parent, *parent.children(recursive=True)])
    print(f"  memory of all processes: {used / 1e9:.2f} GB", flush=True)


def main() -> None:
    bench = Bench.from_arguments(__doc__, [*map(str, SIZES), "peers"])
    for size in (size for size in SIZES if str(size) in bench.only):
        project, seconds = bench.vector_project(size)
        print(f"{size:,} items\n  add: {seconds['add']:.1f} s; train: {seconds['train']:.1f} s")
        with serving_copy(project) as (server, copy):
            time.sleep(3)  # For the other workers to start.
            queue(server)
            refit(server)
            adding(server)
            load(f"{server.url}/next-to-label", [{"count": 20}], clients=4, count=12)
            search(server, Project(copy))
            memory(server)
    if "peers" in bench.only:
        print("The peers, at 100,000 items")
        methods = ["MaxHerding on a sample", "DropQuery", "SelfTraining", "TypiClust"]
        peer_seconds(bench, bench.vector_project(100_000)[0], methods)


if __name__ == "__main__":
    main()
