"""kNN accuracy of lightly's SimCLR beside fewlabel's in half the time, with the same network.

    python -m benchmarks.pretrain_speed FOLDER PEER_PYTHON [--minutes 4] [--items N]

FOLDER holds Fashion-MNIST's .gz files, and PEER_PYTHON is the interpreter that `lightly_peer`
describes. lightly's time is its training loop alone. fewlabel's is all of `pretrain`, from PNG
files to a checked ONNX graph, and its loop is given 40% of lightly's time to leave room for that.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.scratch_sets import fashion_mnist, png
from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_models.geometry.neighbours import nearest, unit
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.loop.pretraining import pretrain
from tests.small_pools import in_memory

ROOT = Path(__file__).resolve().parent.parent
NEIGHBOURS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peer_python", type=Path)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--items", type=int, default=20_000)
    arguments = parser.parse_args()
    pool, pool_labels = fashion_mnist(arguments.folder, "train", arguments.items)
    test, test_labels = fashion_mnist(arguments.folder, "t10k")

    def report(title: str, seconds: float, steps: int, vectors: np.ndarray) -> None:
        found = nearest(unit(vectors[len(pool) :]), unit(vectors[: len(pool)]), NEIGHBOURS)
        votes = np.eye(10)[pool_labels[found.indices]].sum(axis=1)
        accuracy = np.mean(votes.argmax(axis=1) == test_labels)
        print(f"{title:34}{seconds:5.0f} s {steps:6} steps   kNN {accuracy:.1%}", flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        work, seconds = Path(temporary), 60 * arguments.minutes
        paths = os.pathsep.join(str(ROOT / each) for each in (".", "models", "training"))
        command = [arguments.peer_python, "-m", "benchmarks.lightly_peer", arguments.folder]
        subprocess.run(
            [*command, work / "peer.npz", str(len(pool)), str(seconds)],
            env=os.environ | {"PYTHONPATH": paths},
            check=True,
        )
        with np.load(work / "peer.npz") as peer:
            steps = int(peer["steps"])
            report("lightly", seconds, steps, peer["output"])
            report("lightly, with fewlabel's readout", seconds, steps, peer["with_readout"])

        files = [png(each) for each in np.concatenate([pool, test])]
        settings = PretrainSettings(minutes=0.4 * arguments.minutes)
        corpus = in_memory("image", files[: len(pool)])
        started = time.perf_counter()
        run = pretrain(corpus, settings, work / "ours", checkpoints=work, seed=0).run
        seconds = time.perf_counter() - started
        assert run is not None
        report("fewlabel", seconds, run.steps, Encoder.load(work / "ours").embed(files))


if __name__ == "__main__":
    main()
