"""How near one core comes to what its arithmetic and memory allow, on each hot path.

    python -m benchmarks.speed.ceiling DATA --work WORK

The limits are measured: the best rate of large int8 and float32 products, and of reading memory.
A path's floor is the time that its products, or the bytes it must read, would take at those rates.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from threadpoolctl import threadpool_limits

from benchmarks.speed import synthetic
from benchmarks.speed.pools import timed
from benchmarks.speed.projects import Bench
from fewlabel_learning.fitting.material import gather
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.acquisition import Situation, select
from fewlabel_models.acquisition.herding import SAMPLE
from fewlabel_models.modalities.preprocessing import INPUT_NAME
from fewlabel_models.runtime.sessions import open_session
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project
from fewlabel_store.vectors.search import search

WIDTH = 384  # Of both default backbones.
LAYER = 12 * WIDTH**2  # A layer's weights, which each token meets once.


def best(work: Callable[[], object], times: int = 7) -> float:
    return min(timed(work, times))


def product_rate(operator: str, left: type, right: type) -> float:
    """Multiply-adds a second."""
    rows, weights = np.ones((1024, 1024), left), np.ones((1024, 1024), right)
    kind = helper.np_dtype_to_tensor_dtype(rows.dtype)
    made = TensorProto.FLOAT if left is np.float32 else TensorProto.INT32
    graph = helper.make_graph(
        [helper.make_node(operator, [INPUT_NAME, "weights"], ["product"])],
        "product",
        [helper.make_tensor_value_info(INPUT_NAME, kind, rows.shape)],
        [helper.make_tensor_value_info("product", made, None)],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    session = open_session(model.SerializeToString())
    return 1024**3 / best(lambda: session.run(None, {INPUT_NAME: rows}), 100)


def show(title: str, seconds: float, floor: float) -> None:
    print(
        f"{title:28} {1000 * seconds:8.2f} ms; floor {1000 * floor:7.2f} ms ({floor / seconds:.0%})"
    )


def encoder(bench: Bench, name: str, int8: float, fp32: float) -> None:
    served = load(bench.project(name)).bundle.encoder
    inputs = bench.split(name, "test").inputs[: 16 if name == "cifar10" else 512]
    prepared, layers = [served.prepare(each) for each in inputs], 12 if name == "cifar10" else 6
    tokens = np.array([each.tokens or 257 for each in prepared])
    floor = tokens * layers * LAYER / int8 + tokens**2 * layers * 2 * WIDTH / fp32
    if name == "cifar10":  # The last layer finishes one token of 257, and patches are projected.
        floor += 256 * (588 * WIDTH / fp32 - 9 * WIDTH**2 / int8)
    show(f"encoder, {name}", best(lambda: served.run(prepared)) / len(inputs), floor.mean())


def load(project: Path) -> Model:
    return ServedModel(Project(project)).current()


def queue(model: Model, fp32: float) -> None:
    material = gather(model.workspace, snapshot(model.task), transductive=False)
    pool, labels, classes = material.working.pool, material.evidence.labels, synthetic.CLASSES
    situation = Situation(pool, labels, model.bundle.head, classes, labels < 0, labels > classes)
    products = pool.vectors.size * classes
    products += SAMPLE * (SAMPLE / 2 + np.sum(labels >= 0)) * pool.base_width
    show(
        "herding, 20 picks", best(lambda: select("herding", situation, 20, seed=0)), products / fp32
    )


def searching(model: Model, bandwidth: float) -> None:
    index, queries = model.workspace.index, list(synthetic.draw(200, seed=4)[0])
    vectors = model.bundle.encoder.embed(queries)
    seconds = best(lambda: [search(index, each[None], 11) for each in vectors]) / len(vectors)
    cells = index._current().cells
    read = cells.nlist * cells.d * 4 + cells.ntotal * cells.code_size * cells.nprobe / cells.nlist
    show("search, 1,000,000 items", seconds, read / bandwidth)


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["all"])
    threadpool_limits(1)
    int8 = product_rate("MatMulInteger", np.uint8, np.int8)
    fp32 = product_rate("MatMul", np.float32, np.float32)
    large = np.ones((2**18, 1024), np.float32)
    bandwidth = large.nbytes / best(lambda: large @ large[0])
    print(f"int8 {int8 / 1e9:.0f} and float32 {fp32 / 1e9:.0f} billion multiply-adds a second;")
    print(f"memory {bandwidth / 1e9:.0f} GB/s.")
    for name in ("banking77", "agnews", "cifar10"):
        encoder(bench, name, int8, fp32)
    queue(load(bench.vector_project(100_000)[0]), fp32)
    searching(load(bench.vector_project(1_000_000)[0]), bandwidth)


if __name__ == "__main__":
    main()
