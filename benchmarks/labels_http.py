"""The run of `labels.py` for one set and seed 0, through `train`, `serve` and HTTP alone.

python -m benchmarks.labels_http DATA hwu64 --work WORK
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.labeled_sets import SETS, copy_project, fewlabel, prepare, read_split
from fewlabel import Client
from tests.servers import serving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--rounds", type=int, nargs="+", default=[1, 2, 4, 8], help="to score")
    options = parser.parse_args()
    work, name = options.work.resolve(), options.name
    prepare(options.data, work, name)
    pool, test = (read_split(options.data, work, name, split) for split in ("train", "test"))
    answers = dict(zip(pool.ids, pool.labels.tolist(), strict=True))
    batch = max(10, len(set(pool.labels)))
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        project = copy_project(work / name, Path(scratch) / "project").folder
        fewlabel("train", "--adapter", "--project", project)
        with serving(project=project, workers=2) as server:
            for done in range(1, max(options.rounds) + 1):
                offered = server.call("/next-to-label", count=batch, purpose="train")["items"]
                given = [{"id": item["id"], "label": answers[item["id"]]} for item in offered]
                server.call("/labels", labels=given)
                server.call("/refit")
                if done in options.rounds:
                    predicted = [each.label for each in Client(server.url).predict(test.inputs)]
                    print(f"{done * batch} labels: {(test.labels == predicted).mean():.1%}")


if __name__ == "__main__":
    main()
