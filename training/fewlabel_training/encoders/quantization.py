"""Dynamic int8: weights are stored as integers, and activations are scaled at each run."""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from fewlabel_models.preprocessing import INPUT_NAME
from fewlabel_training.encoders.wiring import RUNTIME_DOMAIN, Wiring

WEIGHT_LIMIT = 64
"""x86 without VNNI sums pairs of uint8 x int8 products in 16 bits, and saturates silently.

2 x 255 x 64 fits, so every CPU computes the same integers. Unsigned weights would be safe at
full range too, but take a slower kernel.
"""

TABLE_LIMIT = 127


def quantize_weights(model: onnx.ModelProto) -> None:
    """Rewrite the linear layers and the token table in place. Convolutions stay as they are."""
    wiring = Wiring(model)
    # Keyed by the output that they take over.
    replacements: dict[str, list[NodeProto]] = {}
    for node in wiring.nodes:
        nodes = []
        if wiring.is_linear(node):
            nodes = [_linear(wiring, node)]
        elif node.op_type == "Gather" and _is_token_lookup(wiring, node):
            nodes = _lookup(wiring, node)
        if nodes:
            replacements[nodes[-1].output[0]] = nodes
    wiring.commit(new for node in wiring.nodes for new in replacements.get(node.output[0], [node]))


def _is_token_lookup(wiring: Wiring, gather: NodeProto) -> bool:
    table, ids = gather.input
    while reshape := wiring.made_by(ids, "Reshape"):
        ids = reshape.input[0]
    return ids == INPUT_NAME and wiring.is_matrix(table)


def _rounded(matrix: np.ndarray, axis: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers within +-`limit`, and the scales, shared along `axis`, that restore `matrix`."""
    peaks = np.maximum(matrix.max(axis, keepdims=True), -matrix.min(axis, keepdims=True))
    scales = np.where(peaks > 0, peaks / limit, 1).astype(np.float32)
    steps = matrix / scales
    return steps.round(out=steps).astype(np.int8), scales


def _linear(wiring: Wiring, matmul: NodeProto) -> NodeProto:
    """One operator for the product and for any bias or per-column scale that follows it."""
    weights = wiring.value(matmul.input[1])
    bias = np.zeros(weights.shape[1], dtype=np.float32)
    output = matmul.output[0]
    while len(wiring.consumers[output]) == 1:
        (follower,) = wiring.consumers[output]
        constants = [name for name in follower.input if wiring.is_constant(name)]
        if follower.op_type not in ("Add", "Mul") or not constants:
            break
        if (operand := wiring.value(constants[0])).shape != bias.shape:
            break
        if follower.op_type == "Add":
            bias = bias + operand
        else:
            weights, bias = weights * operand, bias * operand
        output = follower.output[0]
    integers, scales = _rounded(weights, 0, WEIGHT_LIMIT)
    inputs = [
        matmul.input[0],
        wiring.add_constant(f"{output}/weights", integers),
        wiring.add_constant(f"{output}/scales", scales[0]),
        "",  # No zero point.
        wiring.add_constant(f"{output}/bias", bias),
    ]
    return helper.make_node("DynamicQuantizeMatMul", inputs, [output], domain=RUNTIME_DOMAIN)


def _lookup(wiring: Wiring, gather: NodeProto) -> list[NodeProto]:
    """The table at a quarter of its size, with a scale for each token."""
    (table, ids), (output,) = gather.input, gather.output
    integers, scales = _rounded(wiring.value(table), 1, TABLE_LIMIT)
    rows, floats, row_scales = (f"{output}/{name}" for name in ("rows", "floats", "row_scales"))
    return [
        helper.make_node("Gather", [wiring.add_constant(f"{output}/table", integers), ids], [rows]),
        helper.make_node("Cast", [rows], [floats], to=TensorProto.FLOAT),
        helper.make_node(
            "Gather", [wiring.add_constant(f"{output}/scales", scales), ids], [row_scales]
        ),
        helper.make_node("Mul", [floats, row_scales], [output]),
    ]
