"""The p99 of `/predict` while the server does something else, against the same load alone.

    python -m benchmarks.speed.interference DATA --work WORK

The other work repeats without a pause for as long as the load runs. wrk counts the requests that
a stalled client would have sent meanwhile, so a long stall weighs as much as it lasts.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

import orjson

from benchmarks.speed.load import load
from benchmarks.speed.pools import serving_copy
from benchmarks.speed.projects import Bench, run
from tests.samples import write_csv
from tests.servers import Server, eventually

ROUNDS = 3
LOADS = {1: 2000, 8: 5000}  # Requests, by the number of clients.
IMPORTED = 50_000


@contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        time.sleep(1)  # For a command to get past its start-up.
        try:
            yield
        finally:
            stop.set()
    running.result()


def chores(server: Server, project: Path, texts: list[str]) -> dict[str, Callable[[], object]]:
    offered = server.call("/next-to-label", count=200, purpose="train")["items"]
    large, numbers = orjson.dumps({"inputs": texts[:256]}), count()

    def refit() -> None:
        item = offered.pop()
        server.call(
            "/labels", labels=[{"id": item["id"], "label": item["suggestions"][0]["label"]}]
        )
        server.call("/refit")

    def big_request() -> None:
        headers = {"Content-Type": "application/json"}
        server.post("/predict", content=large, headers=headers).raise_for_status()

    def add() -> None:
        turn = next(numbers)
        rows = [[f"{texts[at % len(texts)]} {turn} {at}"] for at in range(IMPORTED)]
        file = write_csv(project / "more.csv", ["text"], rows)
        run("add", file, "--project", project)

    return {"a 256-item request": big_request, "a refit": refit, "an import": add}


def main() -> None:
    bench = Bench.from_arguments(__doc__, [str(clients) for clients in LOADS])
    texts = bench.split("banking77", "test").inputs
    bodies, found = [{"inputs": [text]} for text in texts], defaultdict(list)
    for clients in map(int, bench.only * ROUNDS):
        with serving_copy(bench.project("banking77")) as (server, project):
            url, options = f"{server.url}/predict", {"clients": clients, "count": LOADS[clients]}
            others = chores(server, project, texts)
            load(url, bodies, clients=8, count=3000)
            found[clients, "nothing"].append(load(url, bodies, **options))
            for title, work in others.items():
                eventually(lambda: not server.get("/status").json()["refit_pending"])
                with meanwhile(work):
                    found[clients, title].append(load(url, bodies, **options))
    p99 = {key: [each.p99_ms for each in runs] for key, runs in found.items()}
    for (clients, title), each in p99.items():
        ratio = median(each) / median(p99[clients, "nothing"])
        slowest = max(one.max_ms for one in found[clients, title])
        figures = f"{median(each):5.1f} ms ({min(each):.1f}-{max(each):.1f}; {ratio:.1f}x)"
        print(f"{clients} clients, beside {title:18} {figures}; the slowest {slowest:.0f} ms")


if __name__ == "__main__":
    main()
