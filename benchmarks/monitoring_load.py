"""What monitoring costs, and whether switching models under load fails a request.

    python -m benchmarks.monitoring_load PROJECT TEXTS.csv

PROJECT is a trained text project, which is copied. The cost is the server's CPU time for one-text
requests, against a server with all monitoring cut out; the two take turns, so noise hits both.
"""

import argparse
import csv
import multiprocessing
import os
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, groupby
from pathlib import Path

import httpx
import psutil
import uvicorn

from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.runtime.classified import Classified
from fewlabel_service.monitoring.instruments import Instruments
from fewlabel_service.monitoring.traffic import Traffic
from fewlabel_store.project import Project
from tests.servers import eventually, free_port, serving

TURN = 100
SCRAPE_SECONDS = 15
SWITCHES = 20
CLIENTS = 8


def work(project: Path, port: int, monitored: bool) -> None:
    """One worker, in this process, so that monitoring can be cut out of it."""
    if not monitored:
        Classified.located = None
        Traffic.observe = Instruments.answered = Instruments.stage_done = lambda *_: 0.0
    os.environ.update(FEWLABEL_PROJECT=str(project), BENTOML_HOME=str(project.parent))
    uvicorn.run("fewlabel_service.service:asgi_app", factory=True, port=port, log_level="warning")


@contextmanager
def worker(project: Path, *, monitored: bool) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    port = free_port()
    arguments = (project, port, monitored)
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    process.start()
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)

    def ready() -> bool:
        try:
            return client.get("/readyz").is_success
        except httpx.TransportError:
            assert process.is_alive()
            return False

    try:
        eventually(ready, 300)
        yield client, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.join()


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def cost(project: Path, texts: list[str], turns: int) -> None:
    with worker(project, monitored=True) as watched, worker(project, monitored=False) as bare:
        for turn in range(-2, turns):  # Two to warm up.
            if turn == 0:
                before = [cpu_seconds(process) for _, process in (watched, bare)]
            for client, _ in (watched, bare):
                for at in range(turn * TURN, (turn + 1) * TURN):
                    body = {"inputs": [texts[at % len(texts)]]}
                    client.post("/predict", json=body).raise_for_status()
        start = cpu_seconds(watched[1])
        with_it, without = start - before[0], cpu_seconds(bare[1]) - before[1]
        for _ in range(20):
            watched[0].get("/metrics").raise_for_status()
        scrape = (cpu_seconds(watched[1]) - start) / 20
    share = 1 - without / with_it * (1 - scrape / SCRAPE_SECONDS)
    each = [f"{1000 * seconds / turns / TURN:.3f} ms" for seconds in (with_it, without)]
    print(f"CPU for a request: {each[0]} with monitoring, {each[1]} without.")
    print(f"CPU for a scrape: {1000 * scrape:.0f} ms, every {SCRAPE_SECONDS} s.")
    print(f"Monitoring costs {share:.1%} of one worker's throughput.", flush=True)


def switches(project: Project, versions: list[str], texts: list[str]) -> None:
    stop = threading.Event()

    def ask(client: httpx.Client) -> list[str]:
        """The version that answered each request, or how the request failed."""
        answers, inputs = [], cycle(texts)
        while not stop.is_set():
            try:
                reply = client.post("/predict", json={"inputs": [next(inputs)]})
                answers.append(reply.raise_for_status().json()["model_version"])
            except httpx.HTTPError as error:
                answers.append(repr(error))
        return answers

    with (
        serving(project=project.folder, workers=2) as client,
        ThreadPoolExecutor(CLIENTS) as threads,
    ):
        clients = [threads.submit(ask, client) for _ in range(CLIENTS)]
        try:
            for at in range(SWITCHES):
                time.sleep(0.3)
                Registry(project).promote(versions[at % 2])
            time.sleep(0.3)
        finally:
            stop.set()
    answers = [each.result() for each in clients]
    tally = Counter(answer for each in answers for answer in each)
    failed = {answer: count for answer, count in tally.items() if answer not in versions}
    seen = max(len(list(groupby(each))) - 1 for each in answers)
    print(f"{SWITCHES} switches ({seen} seen by one client), {tally.total()} requests,", end=" ")
    print(f"{sum(failed.values())} failed.", failed or "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("texts", type=Path, help="A CSV file with a `text` column")
    parser.add_argument("--turns", type=int, default=30, help=f"Of {TURN} requests to each server")
    options = parser.parse_args()
    with options.texts.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(shutil.copytree(options.project, Path(scratch) / "project"))
        versions = []
        for _ in range(2):
            Registry(project).resume()  # Which makes a refit due.
            versions.append(refit(ServedModel(project)).model_version)
        cost(project.folder, texts, options.turns)
        switches(project, versions, texts)


if __name__ == "__main__":
    main()
