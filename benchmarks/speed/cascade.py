"""`/predict` with and without the cascade, beside Infinity, and what the cascade costs in accuracy.

python -m benchmarks.speed.cascade DATA --work WORK --peer PYTHON
"""

from contextlib import ExitStack

import numpy as np

from benchmarks.speed.projects import Bench
from benchmarks.speed.serving import compare, text_peers
from fewlabel import Client
from fewlabel_models.cores import usable_cores
from tests.servers import serving

SETS = ["banking77", "hwu64", "agnews", "sst2", "trec"]


def main() -> None:
    bench = Bench.from_arguments(__doc__, SETS)
    projects = {
        name: {"cascade": bench.project(name), "full": bench.project(name, "--no-cascade")}
        for name in bench.only
    }
    with ExitStack() as peers:
        theirs = text_peers(bench, peers)
        for name, folders in projects.items():
            test = bench.split(name, "test")
            with ExitStack() as ours:
                urls = {
                    title: ours.enter_context(serving(project=folder, workers=usable_cores())).url
                    for title, folder in folders.items()
                }
                quick, full = (
                    np.array([each.label for each in Client(url).predict(test.inputs, top_k=1)])
                    for url in urls.values()
                )
                gaps = 100.0 * (quick == test.labels) - 100.0 * (full == test.labels)
                print(
                    f"\n{name}: the full model scores {np.mean(full == test.labels):.1%}, and the "
                    f"cascade {gaps.mean():+.2f} ± {1.96 * gaps.std() / len(gaps) ** 0.5:.2f} "
                    f"points. They agree on {np.mean(quick == full):.1%}."
                )
                targets = {title: (f"{url}/predict", "inputs") for title, url in urls.items()}
                texts = np.random.default_rng(0).permutation(test.inputs).tolist()
                compare(name, theirs | targets, texts)


if __name__ == "__main__":
    main()
