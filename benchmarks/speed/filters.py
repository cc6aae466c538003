"""Filtered `/search` among a million items, through the Python client.

    python -m benchmarks.speed.filters DATA --work WORK

The vectors are synthetic, with 64 numbers each. The first search with a filter is timed apart.
"""

import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks.speed import synthetic
from benchmarks.speed.projects import Bench, run
from fewlabel import Client
from fewlabel_models.atomic import staged
from tests.servers import serving

ITEMS, WIDTH, BLOCK = 1_000_000, 64, 50_000
FILTERS: dict[str, dict] = {
    "none": {},
    "one of 1,000 values": {"metadata": {"customer": "u7"}},
    "any of 50 values": {"metadata": {"customer": [f"u{at}" for at in range(50)]}},
    "a range of dates": {"metadata": {"opened": {"gte": "2026-03-01", "lt": "2026-06-01"}}},
    "a predicted class": {"predicted": "c3"},
}


def project(bench: Bench) -> Path:
    folder, random, parts = bench.work / "speed" / "filters", np.random.default_rng(0), []
    if folder.exists():
        return folder
    for start in range(0, ITEMS, BLOCK):
        vectors, classes = synthetic.draw(BLOCK, seed=start)
        columns = {
            "id": np.arange(start, start + BLOCK),
            "vector": pa.FixedSizeListArray.from_arrays(vectors[:, :WIDTH].ravel(), WIDTH),
            "label": [f"c{each}" if at < 25 else "" for at, each in enumerate(classes)],
            "customer": [f"u{each}" for each in random.integers(1000, size=BLOCK)],
            "opened": (np.datetime64("2026-01-01") + random.integers(365, size=BLOCK)).astype(str),
        }
        parts.append(pa.table(columns))
    parquet.write_table(pa.concat_tables(parts), file := folder.with_suffix(".parquet"))
    with staged(folder, durable=False) as draft:
        run("add", file, "--project", draft)
        run("train", "--project", draft, "--no-adapter")
    return folder


def main() -> None:
    with serving(project=project(Bench.from_arguments(__doc__, []))) as server:
        client = Client(server.url)
        for title, wanted in FILTERS.items():
            times = []
            for item in range(41):
                started = time.perf_counter()
                [hits] = client.search(ids=[str(item)], **wanted)
                times.append(1000 * (time.perf_counter() - started))
            print(f"{title}: {median(times[1:]):.1f} ms, {times[0]:.0f} at first, {len(hits)} hits")


if __name__ == "__main__":
    main()
