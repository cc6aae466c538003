"""Mixed traffic for a long time: does the server answer everything, and does its memory level off?

    python -m benchmarks.soak PROJECT --minutes 15

PROJECT is a trained project of any kind, which is copied. The exit status is 1 after any failed
request, or if memory keeps growing.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np
import psutil

from fewlabel_learning.backup import back_up
from fewlabel_models.modalities.inputs import Input
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests.samples import b64
from tests.servers import Server, serving

READINGS = 60
PRINTED_EVERY = 4
LEVEL = 0.03
"""Memory is level if the last quarter's median is at most this share above the third's."""
KEPT_ITEMS = 100
"""A user deletes its older items, since a growing pool would rightly take more memory."""


class User:
    """One thread's requests. `replies` counts them by (route, status)."""

    def __init__(self, server: Server, inputs: list[Input], seed: int) -> None:
        self.server, self.inputs, self.rng = server, inputs, random.Random(seed)
        self.name, self.numbers = f"soak-{seed}", count()
        self.classes = server.get("/status").json()["classes"] or ["first", "second"]
        self.added: deque[str] = deque()
        self.replies: Counter[tuple[str, int | str]] = Counter()
        self.versions: set[str] = set()

    def run(self, done: threading.Event) -> None:
        weights: dict[Callable[[], object], float] = {
            lambda: self.send("/predict", inputs=self.batch()): 50,
            lambda: self.send("/embed", inputs=self.batch()): 20,
            lambda: self.send("/search", inputs=self.batch()[:4]): 15,
            lambda: self.send("/metrics"): 3,
            lambda: self.send("/status"): 2,
            self.add: 4,
            self.label: 1,
            lambda: self.send("/refit", {}): 0.2,
        }
        while not done.is_set():
            self.rng.choices(list(weights), list(weights.values()))[0]()

    def send(self, route: str, body: dict[str, Any] | None = None, **fields: Any) -> dict[str, Any]:
        """A GET if there is nothing to send. Now and then it reconnects, to any worker."""
        body = fields or body
        headers = {"connection": "close"} if self.rng.random() < 0.05 else {}
        try:
            method = "GET" if body is None else "POST"
            reply = self.server.request(method, route, json=body, headers=headers)
        except httpx.TransportError as error:
            self.replies[route, type(error).__name__] += 1
            return {}
        self.replies[route, reply.status_code] += 1
        found = reply.json() if reply.is_success and body is not None else {}
        self.versions.update({found.get("model_version")} - {None})
        return found

    def batch(self) -> list[Any]:
        return [self.input() for _ in range(self.rng.choices([1, 4, 32], [80, 17, 3])[0])]

    def input(self) -> Any:
        """Texts run from a few characters to far past the encoder's limit."""
        first = self.rng.choice(self.inputs)
        if isinstance(first, bytes):
            return b64(first)
        if isinstance(first, np.ndarray):
            return first.tolist()
        parts = self.rng.choices([1, 3, 10, 300], [80, 14, 5, 1])[0]
        text = " ".join(map(str, self.rng.choices(self.inputs, k=parts))).strip()
        return text[: self.rng.randint(len(text) // 2 + 1, len(text) + 1)]

    def add(self) -> None:
        item = {"input": self.input(), "id": f"{self.name}-{next(self.numbers)}"}
        self.added.extend(self.send("/items", items=[item]).get("ids", []))
        if len(self.added) > KEPT_ITEMS:
            self.send("/items/delete", ids=[self.added.popleft() for _ in range(KEPT_ITEMS // 2)])

    def label(self) -> None:
        """Accepts the top suggestion. Each label makes the workers refit and reload."""
        offered = self.send("/next-to-label", count=3, annotator=self.name).get("items", [])
        for item in offered:
            if not item["id"].startswith("soak-"):  # Its owner may delete it meanwhile.
                guess = [each["label"] for each in item["suggestions"][:1]] or self.classes
                given = [{"id": item["id"], "label": self.rng.choice(guess)}]
                self.send("/labels", labels=given, annotator=self.name)


def megabytes(server: Server) -> float:
    """Proportional set size, which counts the pages that workers share once."""
    parent = psutil.Process(server.process.pid)
    return sum(each.memory_full_info().pss for each in [parent, *parent.children()]) / 2**20


def tally(users: list[User]) -> tuple[Counter, Counter]:
    """All replies, and the failed ones."""
    replies = sum((Counter(dict(user.replies)) for user in users), Counter())
    return replies, Counter({key: n for key, n in replies.items() if key[1] != 200})


def watch(server: Server, users: list[User], minutes: float) -> list[float]:
    started, memory = time.monotonic(), []
    print("Minute  Requests  Errors  Versions  Memory (MB)")
    for reading in range(1, READINGS + 1):
        time.sleep(max(0, started + minutes * 60 * reading / READINGS - time.monotonic()))
        memory.append(megabytes(server))
        if reading % PRINTED_EVERY == 0:
            replies, failed = tally(users)
            versions = set().union(*(user.versions for user in users))
            print(
                f"{(time.monotonic() - started) / 60:6.1f}{replies.total():10}{failed.total():8}"
                f"{len(versions):10}{memory[-1]:13.0f}",
                flush=True,
            )
    return memory


def copy_with_inputs(source: Path, copy: Path) -> list[Input]:
    """Copy the project, and return a sample of its inputs."""
    back_up(Project(source), copy)
    project = Project(copy)
    rows = np.random.default_rng(0).permutation(catalog.rows_in(project, ["pool"]))[:500]
    return list(catalog.inputs(project, rows).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--users", type=int, default=4)
    options, done = parser.parse_args(), threading.Event()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = copy_with_inputs(options.project, project := Path(scratch) / "project")
        with (
            serving(project=project, workers=options.workers) as server,
            ThreadPoolExecutor(options.users) as threads,
        ):
            workers = {worker.pid for worker in server.workers()}
            users = [User(server, inputs, seed) for seed in range(options.users)]
            running = [threads.submit(user.run, done) for user in users]
            try:
                memory = watch(server, users, options.minutes)
            finally:
                done.set()
            for each in running:
                each.result()
            died = len(workers - {worker.pid for worker in server.workers()})
            log = server.log()

    replies, failed = tally(users)
    for (route, status), number in sorted(replies.items(), key=str):
        print(f"{route:16}{status!s:>6}{number:9}")
    quarter = READINGS // 4
    third, last = median(memory[-2 * quarter : -quarter]), median(memory[-quarter:])
    level = last <= third * (1 + LEVEL)
    print(f"{replies.total()} requests, {failed.total()} errors, {died} workers replaced.")
    print(
        f"Memory {'levels off' if level else 'is still growing'}: {third:.0f} MB in the third "
        f"quarter, {last:.0f} MB in the last, {max(memory):.0f} MB at most."
    )
    if failed or died:
        print(log, file=sys.stderr)
    sys.exit(1 if failed or died or not level else 0)


if __name__ == "__main__":
    main()
