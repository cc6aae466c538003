"""Large pools of synthetic vectors: scaling, the queue, refits, search and memory.

    python -m benchmarks.speed.pools DATA --work WORK --peer PYTHON

Ours is timed through HTTP; the peers run in process, on the vectors that our encoder gave.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import faiss
import numpy as np
import psutil

from benchmarks.labeled_sets import CLUSTERED, prepare
from benchmarks.speed import synthetic
from benchmarks.speed.load import load
from benchmarks.speed.projects import Bench, run
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.cores import usable_cores
from fewlabel_models.geometry.neighbours import nearest
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import catalog
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project
from fewlabel_store.vectors.index import EXACT_UP_TO, VectorIndex
from fewlabel_store.vectors.search import search as nearest_items
from fewlabel_store.vectors.vector_file import VectorFile
from tests.servers import Server, serving

SIZES = (1000, 100_000, 1_000_000)
QUERIES = 200
PEER_SECONDS = 40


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


def peer_seconds(bench: Bench, project: Path) -> None:
    """On the whole pool, and on the sample of it that our queue and refits work on."""
    known = snapshot((opened := Project(project)).task())
    file, script = bench.work / "speed/peer.npz", Path(__file__).with_name("pool_peers.py")
    for rows in (catalog.rows_in(opened, SEARCHABLE), known.sample):
        labels = np.full(rows[-1] + 1, -1)
        labels[known.training.rows] = known.training.classes
        vectors = ServedModel(opened).current().workspace.embedded.file.read(rows)
        np.savez(file, x=vectors, y=labels[rows])
        print(f"The peers, on {len(rows):,} items")
        for method in ("MaxHerding on a sample", "DropQuery", "SelfTraining", "TypiClust"):
            try:
                printed = subprocess.check_output(
                    [bench.peer, script, file, method], timeout=PEER_SECONDS
                )
                print(f"  {method}: {float(printed):.2f} s", flush=True)
            except subprocess.TimeoutExpired:
                print(f"  {method}: its process was stopped after {PEER_SECONDS} s", flush=True)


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
    vectors = np.array(server.call("/embed", inputs=queries)["embeddings"], np.float32)
    matrix = ServedModel(project).current().workspace.embedded.file.view()[0]
    exact, one_by_one, ours, theirs = (
        faiss.IndexFlatIP(matrix.shape[1]),
        iter(vectors[:, None]),
        [],
        [],
    )
    exact.add(matrix)
    for _ in range(3):
        ours.append(load(f"{server.url}/search", bodies, clients=1, count=QUERIES).median_ms)
        theirs.append(1000 * median(timed(lambda: exact.search(next(one_by_one), 10), 10)))
    print(f"  /search: {median(ours):.2f} ms; faiss, exact: {median(theirs):.2f} ms")

    def found() -> list[list[int]]:
        replies = (server.call("/search", **body)["results"][0] for body in bodies)
        return [catalog.find_rows(project, [hit["id"] for hit in hits]) for hits in replies]

    ranked = exact.search(vectors, 100)[1]
    report_recall("fresh", ranked[:, :10], found())
    gone = np.random.default_rng(0).permutation(len(matrix))[: min(10_000, len(matrix) // 20)]
    server.call("/items/delete", ids=[each.id for each in catalog.describe(project, gone).values()])
    left = [each[~np.isin(each, gone)][:10] for each in ranked]
    report_recall(f"with {len(gone):,} deleted", left, found())


def report_recall(title: str, truth: Sequence, found: Sequence) -> None:
    recall = [np.isin(*pair).mean() for pair in zip(truth, found, strict=True)]
    margin = 1.96 * np.std(recall, ddof=1) / len(recall) ** 0.5
    print(f"  recall at 10, {title}: {np.mean(recall):.3f} ± {margin:.3f}", flush=True)


def real_recall(bench: Bench) -> None:
    """An index forced on the text sets' backbone vectors, with their test texts as queries."""
    sets = [np.load(prepare(bench.data, bench.work, name)) for name in CLUSTERED[:3]]
    stored = np.vstack([each["x_train"] for each in sets])
    queries = np.vstack([each["x_test"][::5] for each in sets])
    with tempfile.TemporaryDirectory() as folder:
        file = VectorFile(
            Project(Path(folder), create=True, sqlite_only=True), "real", stored.shape[1]
        )
        file.write(np.arange(len(stored)), stored)
        (index := VectorIndex(file)).update()
        found = [[row for row, _ in hits] for hits in nearest_items(index, queries, 10)]
    report_recall(f"on {len(stored):,} real texts", nearest(queries, stored, 10).indices, found)


def gigabytes(server: Server) -> float:
    """Proportional set size of all its processes: a page that several map counts once."""
    parent = psutil.Process(server.process.pid)
    return sum(one.memory_full_info().pss for one in [parent, *parent.children(True)]) / 1e9


def memory(server: Server) -> None:
    print(f"  memory: {gigabytes(server):.2f} GB", flush=True)


def grow(server: Server, project: Path) -> None:
    """Add enough items that the server extends its index."""
    (index,) = project.glob("vectors/*.index")
    before, peak = index.stat().st_ino, 0.0
    np.save(project / "more.npy", synthetic.draw(6000, seed=6)[0])
    run("add", project / "more.npy", "--project", project)
    while index.stat().st_ino == before:
        peak = max(peak, gigabytes(server))
        time.sleep(0.2)
    print(f"  memory at its peak, while the index is extended: {peak:.2f} GB", flush=True)


def main() -> None:
    bench = Bench.from_arguments(__doc__, [*map(str, SIZES), "real", "peers"])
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
            if size > EXACT_UP_TO:
                grow(server, copy)
    if "real" in bench.only:
        real_recall(bench)
    if "peers" in bench.only:
        peer_seconds(bench, bench.vector_project(100_000)[0])


if __name__ == "__main__":
    main()
