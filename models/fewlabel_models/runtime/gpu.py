"""An encoder's graph on a GPU, through onnxruntime's CUDA provider.

The stored graph suits a CPU: int8 products, and attention text by text. A GPU has no kernels for
the first and wants the second in one piece, so the graph is rewritten as it is loaded.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fewlabel_models.modalities.preprocessing import INPUT_NAME, stacked
from fewlabel_models.runtime.onnx_graphs import (
    ATTENTION,
    DYNAMIC_PRODUCT,
    FIXED_PRODUCT,
    REAL_TOKENS,
    batch_axis,
    contributing,
)
from fewlabel_models.runtime.sessions import open_session

PROVIDER = "CUDAExecutionProvider"

_WORTH_A_GPU = {ATTENTION, DYNAMIC_PRODUCT, FIXED_PRODUCT, "Conv", "Softmax"}
_LEAST_COSINE = 0.9  # Made-up inputs show more of int8's rounding than real ones do.


def is_installed() -> bool:
    return PROVIDER in onnxruntime.get_available_providers()


def open_on_gpu(
    graph: bytes, probes: list[np.ndarray], expected: np.ndarray
) -> onnxruntime.InferenceSession | None:
    """A session that gives the `expected` vectors for `probes`, in batches if it can.

    None if the graph is too light to gain, or fails on this machine.
    """
    model = onnx.load_from_string(graph)
    steps = [each for node in model.graph.node for each in (node, *_body(node))]
    if _WORTH_A_GPU.isdisjoint(node.op_type for node in steps):
        return None
    # Only a packed graph knows padding. One for images may take batches that int8 ruled out.
    for together in (
        (True, False) if batch_axis(model).dim_param or probes[0].ndim == 4 else (False,)
    ):
        try:
            session = _open(graph, together)
            runs = [stacked(probes)] if together else probes
            vectors = np.vstack([session.run(None, {INPUT_NAME: each})[0] for each in runs])
            if (vectors * expected).sum(axis=1).min() >= _LEAST_COSINE:
                return session
            fault = "its vectors differ from the CPU's"
        except Exception as error:  # onnxruntime raises nothing narrower.
            fault = str(error)
    logging.getLogger("fewlabel").warning("The GPU is not used: %s", fault)
    return None


def _open(graph: bytes, together: bool) -> onnxruntime.InferenceSession:
    _rewrite(model := onnx.load_from_string(graph))
    if together:
        batch_axis(model).dim_param = "batch"
    else:
        batch_axis(model).dim_value = 1
    onnxruntime.preload_dlls()  # CUDA and cuDNN, if pip installed them.
    session = open_session(model.SerializeToString(), provider=PROVIDER)
    if PROVIDER not in session.get_providers():
        raise RuntimeError("no device was found")
    return session


def _body(node: NodeProto) -> list[NodeProto]:
    return [each for attribute in node.attribute for each in attribute.g.node]


def _rewrite(model: onnx.ModelProto) -> None:
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    sources = {node.output[0]: node.input[0] for node in graph.node if node.input}

    def constant(name: str, value: np.ndarray) -> str:
        constants[name] = numpy_helper.from_array(value, name)
        return name

    nodes: list[NodeProto] = []
    replaced: set[str] = set()
    for node in graph.node:
        if node.op_type in (DYNAMIC_PRODUCT, FIXED_PRODUCT):
            source, scales = node.input[0], node.input[2]
            if node.op_type == FIXED_PRODUCT:
                source, scales = sources[source], node.input[3]
            integers, factors = (
                numpy_helper.to_array(constants[n]) for n in (node.input[1], scales)
            )
            weights = constant(node.input[1], (integers * factors).astype(np.float16))
            nodes += _half_product(source, weights, node.input[-1], node.output[0])
        elif [each.op_type for each in _body(node)] == [ATTENTION]:
            (joined,) = (each.output[0] for each in graph.node if node.output[0] in each.input)
            replaced.add(joined)
            packed = [sources[name] for name in node.input]
            nodes += _padded_attention(_body(node)[0], packed, joined, constant)
        elif node.output[0] not in replaced:
            nodes.append(node)
    kept, needed = contributing(nodes, [graph.output[0].name])
    tensors = [tensor for name, tensor in constants.items() if name in needed]
    graph.CopyFrom(helper.make_graph(kept, graph.name, graph.input, graph.output, tensors))


def _half_product(source: str, weights: str, bias: str, output: str) -> list[NodeProto]:
    """Only products run in float16. Sums and norms, where it would overflow, stay float32."""
    half, product, full = (f"{output}/{name}" for name in ("half", "product", "full"))
    return [
        helper.make_node("Cast", [source], [half], to=TensorProto.FLOAT16),
        helper.make_node("MatMul", [half, weights], [product]),
        helper.make_node("Cast", [product], [full], to=TensorProto.FLOAT),
        helper.make_node("Add", [full, bias], [output]),
    ]


def _padded_attention(
    attention: NodeProto, packed: list[str], output: str, constant: Callable[[str, np.ndarray], str]
) -> list[NodeProto]:
    """Spread the packed tokens to (texts, tokens, width), attend under a mask, and pack again."""
    nodes: list[NodeProto] = []

    def step(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{output}/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    zero, one = (constant(f"gpu/{n}", np.array([n], np.int64)) for n in (0, 1))
    mask = step("Cast", REAL_TOKENS, to=TensorProto.INT32)
    flat = step("Reshape", mask, constant("gpu/flat", np.array([-1], np.int64)))
    counted = step("CumSum", step("Cast", flat, to=TensorProto.INT64), step("Squeeze", zero))
    places = step("Reshape", step("Sub", counted, one), step("Shape", mask))
    spread = [step("Gather", step("Squeeze", name, zero), places) for name in packed]
    mixed = step(ATTENTION, *spread, "", mask)
    nodes[-1].domain = attention.domain
    nodes[-1].attribute.extend(attention.attribute)
    rows = step("Flatten", mixed, axis=2)
    real = step("Compress", rows, step("Cast", flat, to=TensorProto.BOOL), axis=0)
    return [*nodes, helper.make_node("Unsqueeze", [real, zero], [output])]
