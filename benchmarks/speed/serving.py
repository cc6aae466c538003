"""`/embed` and `/predict` beside Infinity (texts) and BentoML with transformers (files).

    python -m benchmarks.speed.serving DATA --work WORK --peer PYTHON

Servers take turns in a random order, and each figure is the median of the rounds. A peer is
run in two configurations and credited with the better one in each cell. Nothing caches results.
"""

import base64
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import httpx
import numpy as np

from benchmarks.speed.load import load
from benchmarks.speed.peer_export import in_int8
from benchmarks.speed.projects import Bench
from fewlabel_models.cores import usable_cores
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.runtime import gpu
from tests.servers import eventually, free_port, serving

ROUNDS = 3
SECONDS = 3  # Roughly, for one server under one load.
LOADS = ((1, 1), (32, 1), (4, 32))  # Clients, and inputs in a request.
_QUIET = {"DO_NOT_TRACK": "1", "BENTOML_DO_NOT_TRACK": "true", "ORT_DISABLE_TELEMETRY": "1"}

Target = tuple[str, str]  # A URL, and the name of the body's one field.


@contextmanager
def peer(command: list[str], probe: str, **variables: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}"
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | _QUIET | variables,
        cwd=Path(__file__).parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def ready() -> bool:
        assert process.poll() is None, f"{command} ended."
        try:
            return httpx.get(url + probe, trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        eventually(ready, 300)
        yield url
    finally:
        process.terminate()
        process.wait()


def text_peers(bench: Bench, stack: ExitStack, second: bool = False) -> dict[str, Target]:
    """Infinity's fastest engine: int8 ONNX on a CPU, and torch in float16 on a GPU."""
    command = [str(Path(bench.peer).with_name("infinity_emb")), "v2", "--pooling-method", "mean"]
    command += ["--log-level", "warning", "--no-model-warmup", "--engine"]
    if gpu.is_installed():
        command += ["torch", "--device", "cuda", "--no-bettertransformer"]
        command += ["--model-id", modality_of("text").backbones[second]]
    else:
        model = (
            in_int8(modality_of("text").backbones[1], bench.work / "second")
            if second
            else "Xenova/all-MiniLM-L6-v2"
        )
        command += ["optimum", "--device", "cpu", "--model-id", model]
    home = {"INFINITY_HOME": str(bench.work / "infinity"), "INFINITY_ANONYMOUS_USAGE_STATS": "0"}
    urls = {
        size: stack.enter_context(peer([*command, "--batch-size", size], "/health", **home))
        for size in ("32", "256" if gpu.is_installed() else "8")
    }
    return {f"peer, batches of {n}": (f"{url}/embeddings", "input") for n, url in urls.items()}


def bentoml_peers(bench: Bench, stack: ExitStack, service: str) -> dict[str, Target]:
    command = [bench.peer, "-m", "bentoml", "serve", f"bentoml_peer:{service}"]
    targets = {}
    for workers in map(str, {1, usable_cores()}):
        home = str(bench.work / f"bentoml-{workers}")
        url = stack.enter_context(peer(command, "/readyz", PEER_WORKERS=workers, BENTOML_HOME=home))
        targets[f"peer, {workers} workers"] = (f"{url}/embed", "inputs")
    return targets


def own_targets(bench: Bench, stack: ExitStack, name: str) -> dict[str, Target]:
    targets = {}
    for title, options in {"fewlabel": (), "distilled": ("--distill",)}.items():
        server = serving(project=bench.project(name, *options), workers=usable_cores())
        url = stack.enter_context(server).url
        targets |= {f"{title} {route}": (url + route, "inputs") for route in ("/embed", "/predict")}
    return targets


def on_the_wire(content: str | bytes) -> str:
    return content if isinstance(content, str) else base64.b64encode(content).decode()


def compare(title: str, targets: dict[str, Target], inputs: list[str]) -> None:
    figures, rates = defaultdict(list), {}
    for name, (url, field) in targets.items():  # Adaptive batching tunes itself at first.
        bodies = [{field: [each]} for each in inputs]
        count = max(32, round(load(url, bodies, clients=8, count=48).per_second))
        rates[name] = load(url, bodies, clients=8, count=count).per_second
    order = np.random.default_rng(0)
    for _ in range(ROUNDS):
        for clients, size in LOADS:
            for name in order.permutation(list(targets)).tolist():
                url, field = targets[name]
                starts = range(0, len(inputs) - size + 1, size)
                bodies = [{field: inputs[start : start + size]} for start in starts]
                count = rates[name] * (SECONDS if clients > 1 else SECONDS / 8) / size
                found = load(
                    url,
                    bodies,
                    clients=clients,
                    count=max(round(count), 2 * clients if size == 1 else clients, 8 // size),
                )
                figure = found.median_ms if clients == 1 else found.per_second * size
                figures[name, clients].append(figure)
    cells = np.array([[median(figures[name, each]) for each, _ in LOADS] for name in targets])
    theirs = cells[[name.startswith("peer") for name in targets]]
    print(f"\n{title}: median ms with 1 client; inputs/s at 32 x 1 and 4 x 32 (range; ratio)")
    for name, row in zip(targets, cells, strict=True):
        ratios = [theirs[:, 0].min() / row[0], *(row[1:] / theirs[:, 1:].max(axis=0))]
        rounds = [figures[name, clients] for clients, _ in LOADS]
        shown = (
            f"{cell:8.1f} ({min(each):.1f}-{max(each):.1f}; {ratio:.1f}x)"
            for cell, each, ratio in zip(row, rounds, ratios, strict=True)
        )
        print(f"{name:22}", *shown, flush=True)


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["texts", "cifar10", "photos", "sounds"])
    random = np.random.default_rng(0)
    if "texts" in bench.only:
        with ExitStack() as peers:
            theirs = text_peers(bench, peers)
            for name in ("banking77", "agnews"):
                with ExitStack() as ours:
                    texts = random.permutation(bench.split(name, "test").inputs).tolist()
                    compare(name, theirs | own_targets(bench, ours, name), texts)
    if {"cifar10", "photos"} & set(bench.only):
        with ExitStack() as stack:
            targets = own_targets(bench, stack, "cifar10") | bentoml_peers(bench, stack, "Images")
            files = {
                "cifar10": bench.split("cifar10", "test").inputs[:256],
                "photos": [path.read_bytes() for path in (bench.data / "photos").iterdir()] * 8,
            }
            for name in (name for name in files if name in bench.only):
                compare(name, targets, list(map(on_the_wire, files[name])))
    if "sounds" in bench.only:
        with ExitStack() as stack:
            server = serving(project=bench.project("spoken-digits"), workers=usable_cores())
            targets = {
                "fewlabel /predict": (f"{stack.enter_context(server).url}/predict", "inputs")
            }
            clips = list(map(on_the_wire, bench.split("spoken-digits", "test").inputs))
            compare("spoken-digits", targets | bentoml_peers(bench, stack, "Sounds"), clips)


if __name__ == "__main__":
    main()
