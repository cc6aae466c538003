"""Eight annotators label through two workers while `fewlabel add` imports 100,000 rows.

    python -m benchmarks.team PROJECT

PROJECT is a trained text project, which is copied. Counts statuses and items offered twice.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from benchmarks.labeled_sets import fewlabel
from tests.samples import ticket_csv
from tests.servers import Server, serving

ANNOTATORS = 8
MOST_ROUNDS = 200


def annotate(server: Server, name: str, importing: Future) -> tuple[list[str], list[int]]:
    """Accept the top suggestion until the import ends."""
    offered, statuses = [], []
    for _ in range(MOST_ROUNDS):
        reply = server.post("/next-to-label", json={"count": 5, "annotator": name})
        statuses.append(reply.status_code)
        for item in reply.json().get("items", []):
            offered.append(item["id"])
            label = item["suggestions"][0]["label"] if item["suggestions"] else None
            body = {"labels": [{"id": item["id"], "label": label}], "annotator": name}
            statuses.append(server.post("/labels", json=body).status_code)
        if importing.done():
            break
    return offered, statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(options.project, Path(scratch) / "project")
        data = ticket_csv(Path(scratch) / "more.csv", options.rows, labeled=0, prefix="more-")
        with serving(project=project, workers=2) as server, ThreadPoolExecutor(9) as threads:
            started = time.monotonic()
            importing = threads.submit(fewlabel, "add", data, "--project", project)
            names = (f"annotator {n}" for n in range(ANNOTATORS))
            results = list(threads.map(lambda name: annotate(server, name, importing), names))
            importing.result()
            seconds = time.monotonic() - started
    offers = Counter(item for offered, _ in results for item in offered)
    statuses = Counter(status for _, each in results for status in each)
    print(f"{offers.total()} offers in {seconds:.0f} s, {offers.total() - len(offers)} repeated.")
    print(f"Replies by status: {dict(statuses)}")


if __name__ == "__main__":
    main()
