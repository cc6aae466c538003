"""Tasks, topics, reasons, versions, the estimator and the page, through each of their interfaces.

    python -m benchmarks.speed.features DATA --work WORK

Each line has the first call, and the median of later ones. The page needs Chromium.
"""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.speed import filters
from benchmarks.speed.first_label import refitted_project
from benchmarks.speed.pools import serving_copy
from benchmarks.speed.projects import Bench, run
from benchmarks.speed.survey import show
from fewlabel import Classifier, Client
from fewlabel_models.modalities.inputs import modality_of
from tests.servers import Server

VIEWS = {
    "label": ".picker:not([data-deaf])",
    "grid": ".tile",
    "classes": "td.bar",
    "overview": "canvas",
    "versions": ".versions",
}
"""What each shows once it can be used."""


def calls(server: Server, given: object) -> list[str]:
    """Returns two versions."""
    client, numbers = Client(server.url), count()
    model, (item, *_) = client.model(), client.next_to_label(1, purpose="train").items
    label, versions = model.classes[0], [model.model_version]
    work: dict[str, Callable[[], object]] = {
        "predict": lambda: client.predict([given]),
        "predict, with reasons": lambda: client.predict([given], reasons=True),
        "next_to_label": lambda: client.next_to_label(20),
        "next_to_label, audit": lambda: client.next_to_label(20, purpose="audit"),
        "search, predicted": lambda: client.search(ids=[item.id], predicted=label),
        "search, listing": lambda: client.search(answered=False),
        "topics": client.topics,
        "status": client.status,
        "versions": client.versions,
        "sources": client.sources,
        "update": lambda: client.update({item.id: {"seen": next(numbers)}}),
        "feedback": lambda: client.feedback(label, id=item.id),
    }
    for title, call in work.items():
        show(f"Client.{title}", call, times=3)
    versions.append(client.refit().model_version)
    show("Client.compare", partial(client.compare, *versions), times=3)
    show("Client.add_task", lambda: client.add_task(f"task {next(numbers)}"), times=1)
    return versions


def page(server: Server) -> None:
    with sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(server.url)
        tab.get_by_label("Your name", exact=True).fill("timer")
        tab.keyboard.press("Enter")

        def load(view: str) -> None:
            tab.goto("about:blank")
            tab.goto(f"{server.url}/#/{view}")
            tab.wait_for_selector(VIEWS[view], timeout=120_000)

        for view in VIEWS:
            show(f"The page, {view}", partial(load, view), times=3)


def commands(project: Path, versions: list[str], table: Path) -> None:
    with tempfile.TemporaryDirectory(dir=project.parent) as scratch:
        for title, more in {
            "status": [],
            "tasks list": [],
            "imports list": [],
            "sources list": [],
            "topics": [],
            "models compare": versions,
            "add": [table, "--dry-run"],
            "export": ["-o", Path(scratch, "all.csv")],
        }.items():
            command = partial(run, *title.split(), *more, "--project", project)
            show(f"fewlabel {title}", command, times=1)


def estimator(bench: Bench, size: int) -> None:
    pool, model = (
        bench.split("hwu64", "train"),
        Classifier(backbone=modality_of("text").backbones[0]),
    )
    texts, labels = (each[:: len(pool.ids) // size] for each in (pool.inputs, pool.labels.tolist()))
    few = [label if at % 10 == 0 else None for at, label in enumerate(labels)]
    print(f"The estimator, on {len(texts)} texts")
    show("fit", lambda: model.fit(texts, few), times=2)
    show("predict, one text", lambda: model.predict(["wake me at nine"]))
    show("predict, new texts", lambda: model.predict(bench.split("hwu64", "test").inputs), times=1)
    show("next_to_label", model.next_to_label, times=3)
    show("partial_fit", lambda: model.partial_fit(texts[1:9], labels[1:9]), times=1)


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["20000", "1000000", "estimator"])
    sizes = {
        "20000": (lambda: refitted_project(bench)[0], ".csv", "Where is my card?"),
        "1000000": (lambda: filters.project(bench), ".parquet", [0.1] * filters.WIDTH),
    }
    for name in (name for name in sizes if name in bench.only):
        make, suffix, given = sizes[name]
        print(f"{name} items")
        with serving_copy(project := make()) as (server, copy):
            page(server)
            commands(copy, calls(server, given), project.with_suffix(suffix))
    for size in (500, 8000) * ("estimator" in bench.only):
        estimator(bench, size)


if __name__ == "__main__":
    main()
