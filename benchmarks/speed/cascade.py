"""`/predict` with and without the cascade, and what the cascade costs in accuracy.

    python -m benchmarks.speed.cascade DATA --work WORK --peer PYTHON

Texts are timed beside Infinity. For images the rival is the full model.
"""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.labeled_sets import Split
from benchmarks.speed.projects import ON_SECOND_BACKBONE, Bench
from benchmarks.speed.serving import Target, compare, on_the_wire, text_peers
from fewlabel import Client
from fewlabel_models.cores import usable_cores
from tests.servers import Server, serving

TEXTS, IMAGES = ["banking77", "hwu64", "agnews", "sst2", "trec"], ["cifar10", "trashnet"]
MOST_IMAGES = 1000


def accuracy(name: str, servers: list[Server], test: Split) -> None:
    answers = [Client(server.url).predict(test.inputs, top_k=1) for server in servers]
    quick, full = (np.array([each.label for each in own]) for own in answers)
    gaps = 100.0 * (quick == test.labels) - 100.0 * (full == test.labels)
    lines = servers[0].get("/metrics").text.splitlines()
    taken = sum(float(e.split()[1]) for e in lines if e.startswith("fewlabel_student_inputs_total"))
    print(
        f"\n{name}: the full model scores {np.mean(full == test.labels):.1%}, and the cascade "
        f"{gaps.mean():+.2f} ± {1.96 * gaps.std() / len(gaps) ** 0.5:.2f} points. They agree on "
        f"{np.mean(quick == full):.1%}, and the student took {taken / len(gaps):.0%}."
    )
    for title, own, labels in zip(("cascade", "full model"), answers, (quick, full), strict=True):
        if (accepted := np.array([each.accepted for each in own])).any():
            right = np.mean((labels == test.labels)[accepted])
            print(f"The {title} accepts {accepted.mean():.1%}, and {right:.1%} of those are right.")


def measure(bench: Bench, name: str, folders: list[Path], theirs: dict[str, Target]) -> None:
    test = bench.split(name, "test")
    order = np.random.default_rng(0).permutation(len(test.ids))[: None if theirs else MOST_IMAGES]
    test = Split([], [test.inputs[at] for at in order], test.labels[order])
    with ExitStack() as ours:
        servers = [ours.enter_context(serving(project=e, workers=usable_cores())) for e in folders]
        accuracy(name, servers, test)
        quick, full = (each.url for each in servers)
        targets = {"cascade": (f"{quick}/predict", "inputs")}
        targets["full" if theirs else "peer: full"] = f"{full}/predict", "inputs"
        if theirs:
            targets["/embed"] = f"{full}/embed", "inputs"
        compare(name, theirs | targets, list(map(on_the_wire, test.inputs)))


def main() -> None:
    bench = Bench.from_arguments(__doc__, TEXTS + IMAGES)
    folders = {n: [bench.project(n), bench.project(n, "--no-cascade")] for n in bench.only}
    for name in bench.only:
        with ExitStack() as peers:
            theirs = text_peers(bench, peers, name in ON_SECOND_BACKBONE) if name in TEXTS else {}
            measure(bench, name, folders[name], theirs)


if __name__ == "__main__":
    main()
