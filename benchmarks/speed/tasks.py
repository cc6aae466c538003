"""What several tasks cost in one request, and how long a refit of many tags takes.

python -m benchmarks.speed.tasks DATA --work WORK
"""

import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.labeled_sets import copy_project
from benchmarks.speed import synthetic
from benchmarks.speed.load import load
from benchmarks.speed.projects import Bench, run
from fewlabel import Client
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.answers import Answer
from fewlabel_models.cores import usable_cores
from fewlabel_store.items import catalog
from fewlabel_store.labels import history
from fewlabel_store.project import Project
from tests.servers import serving

ROUNDS = 3
LOADS = ((1, 1, 200), (32, 1, 1000), (4, 32, 40))  # Clients, inputs in a request, and requests.
ITEMS = 20_000


def three_tasks(bench: Bench, scratch: Path) -> None:
    """Banking77's intents, their first words as a second task, and some of their words as tags."""
    pool, texts = bench.split("banking77", "train"), bench.split("banking77", "test").inputs
    project = copy_project(bench.project("banking77"), scratch / "tasks")
    picked = np.random.default_rng(0).permutation(len(pool.ids))[:600]
    words = [pool.labels[at].lower().split("_") for at in picked]
    by_text = {
        str(item.text).strip(): item.id for page in catalog.pages(project.task()) for item in page
    }
    ids = [by_text[str(pool.inputs[at]).strip()] for at in picked]
    with serving(project=project.folder, workers=usable_cores()) as server:
        client = Client(server.url)
        for name, answers in (
            ("group", [each[0] for each in words]),
            ("tags", [sorted({"card", "top", "transfer", "cash"} & set(each)) for each in words]),
        ):
            client.add_task(name, multi_label=name == "tags")
            client.for_task(name).label(dict(zip(ids, answers, strict=True)))
            client.for_task(name).refit()
        client.refit()
        seconds = defaultdict(list)
        for _ in range(ROUNDS):
            for clients, size, count in LOADS:
                for asked in ({}, {"tasks": ["label", "group", "tags"]}):
                    starts = range(0, len(texts) - size + 1, size)
                    bodies = [asked | {"inputs": texts[at : at + size]} for at in starts]
                    found = load(server.url + "/predict", bodies, clients=clients, count=count)
                    seconds[clients, size, bool(asked)].append(1 / found.per_second / size)
    for clients, size, _ in LOADS:
        one, three = (median(seconds[clients, size, several]) for several in (False, True))
        print(f"{clients} x {size}: {1 / one:.0f} and {1 / three:.0f} texts/s, {three / one:.2f}x")


def many_tags(scratch: Path) -> None:
    """Each item is the sum of two synthetic vectors, and has the classes of both as its tags."""
    (first, own), (second, other) = (synthetic.draw(ITEMS, seed) for seed in (0, 1))
    np.save(scratch / "pool.npy", first + second)
    run("add", scratch / "pool.npy", "--project", scratch / "tags")
    project = Project(scratch / "tags")
    project.task().set_kind("tags")
    run("train", "--project", project.folder)
    served = ServedModel(project)
    ids = [item.id for page in catalog.pages(served.task) for item in page]
    given = [
        history.Given(key, Answer.of(sorted({f"t{one}", f"t{two}"})))
        for key, one, two in zip(ids, own, other, strict=True)
    ]
    for start, stop in pairwise((0, 200, 2000, ITEMS)):
        history.record(served.task, given[start:stop])
        started = time.perf_counter()
        refit(served)
        print(f"{stop} labeled items of {ITEMS}: refit in {time.perf_counter() - started:.1f} s")


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["requests", "refits"])
    with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
        if "requests" in bench.only:
            three_tasks(bench, Path(scratch))
        if "refits" in bench.only:
            many_tags(Path(scratch))


if __name__ == "__main__":
    main()
