"""`topics` beside BERTopic, on the same items and the same backbone's vectors.

python -m benchmarks.topics DATA --work WORK --peer PYTHON_WITH_BERTOPIC
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score as mutual

from benchmarks.labeled_sets import copy_project, prepare, read_split
from fewlabel_learning.discovery.topics import find_topics
from fewlabel_learning.versions.served import ServedModel
from fewlabel_training.train import next_settings, train


def one_set(data: Path, work: Path, name: str, peer: str, scratch: Path) -> None:
    """Our time includes the neighbour graph, which `train` has in fact made already."""
    arrays, split = np.load(prepare(data, work, name)), read_split(data, work, name, "train")
    project = copy_project(work / name, scratch / "project")
    train(project, next_settings(project, {"backbone": str(arrays["backbone"])}))
    for graph in project.vectors.glob("*.graph.npz"):
        graph.unlink()
    model, started = ServedModel(project).current(), time.perf_counter()
    topics = find_topics(model).topics
    seconds = time.perf_counter() - started
    group = {int(each): at for at, topic in enumerate(topics) for each in topic.members}
    rows = sorted(group)
    truth = split.labels[rows]
    score = mutual(truth, [group[row] for row in rows])
    print(f"{name}, fewlabel: {len(topics)} groups, NMI {score:.3f}, {seconds:.1f} s")

    (scratch / "texts.json").write_text(json.dumps([split.inputs[row] for row in rows]))
    np.save(scratch / "vectors.npy", arrays["x_train"][rows])
    script = Path(__file__).with_name("bertopic_peer.py")
    command = [peer, str(script), str(scratch / "texts.json"), str(scratch / "vectors.npy")]
    for run in map(json.loads, subprocess.check_output(command, text=True).splitlines()):
        print(
            f"{name}, BERTopic: {max(run['groups']) + 1} groups, NMI "
            f"{mutual(truth, run['groups']):.3f}, or {mutual(truth, run['placed']):.3f} with its "
            f"outliers placed, {run['seconds']:.1f} s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--peer", required=True)
    parser.add_argument("--sets", nargs="+", default=["banking77", "agnews"])
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory(dir=options.work) as scratch:
            one_set(options.data, options.work.resolve(), name, options.peer, Path(scratch))


if __name__ == "__main__":
    main()
