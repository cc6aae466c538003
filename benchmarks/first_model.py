"""`add` and `train` on Banking77 with 8 random labels per class, scored through `/predict`.

    python -m benchmarks.first_model DATA --setfit-python PEERS/bin/python

The backbone should be downloaded already, so that neither side's time includes it.
"""

import argparse
import csv
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.labeled_sets import fewlabel, read_split
from fewlabel import Client
from tests.servers import serving

PER_CLASS = 8
BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"  # The peer's too.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--setfit-python", type=Path, help="a Python that has setfit")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        pool, test = (read_split(options.data, work, "banking77", s) for s in ("train", "test"))
        rng, shown = np.random.default_rng(options.seed), np.full_like(pool.labels, "")
        for name in np.unique(pool.labels):
            shown[rng.choice(np.flatnonzero(pool.labels == name), PER_CLASS, replace=False)] = name
        with (work / "pool.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(pool.inputs, shown, strict=True)])

        started = time.monotonic()
        fewlabel("add", work / "pool.csv", "--project", work / "project")
        fewlabel("train", "--project", work / "project", "--backbone", BACKBONE)
        seconds = time.monotonic() - started
        with serving(project=work / "project", workers=2) as server:
            predicted = [each.label for each in Client(server.url).predict(test.inputs)]
        print(
            f"fewlabel: {(test.labels == predicted).mean():.1%} after {seconds:.0f} s", flush=True
        )
        if options.setfit_python:
            peer = Path(__file__).with_name("setfit_peer.py")
            files = [work / "pool.csv", options.data / "banking77/test.csv"]
            subprocess.run([options.setfit_python, peer, *files], check=True)


if __name__ == "__main__":
    main()
