"""int8: weights are stored as integers, and activations are rounded on their way to them."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from fewlabel_models.runtime.onnx_graphs import DYNAMIC_PRODUCT, FIXED_PRODUCT, RUNTIME_DOMAIN
from fewlabel_training.export.parity import values_inside
from fewlabel_training.export.wiring import Wiring

WEIGHT_LIMIT = 64
"""x86 without VNNI sums pairs of uint8 x int8 products in 16 bits, and saturates silently.

2 x 255 x 64 fits, so every CPU computes the same integers. Unsigned weights would be safe at
full range too, but take a slower kernel.
"""

TABLE_LIMIT = 127


def quantize(model: onnx.ModelProto, probes: Sequence[np.ndarray] = ()) -> None:
    """Rewrite the linear layers and the token table in place. Convolutions stay as they are.

    With `probes`, each activation gets the fixed range that they reach, so that the rows of a
    batch cannot sway each other. Without, its range is found anew in each run.
    """
    wiring = Wiring(model)
    names = wiring.linear_inputs()
    reached = zip(*values_inside(model, names, probes), strict=True) if probes else ()
    fixed = {name: _fixed(wiring, name, seen) for name, seen in zip(names, reached, strict=False)}
    unplaced = dict(fixed)  # Queries, keys and values share one input.
    # Keyed by the output that they take over.
    replacements: dict[str, list[NodeProto]] = {}
    for node in wiring.nodes:
        if wiring.is_linear(node):
            product = _linear(wiring, node, fixed.get(node.input[0]))
            first = [unplaced.pop(node.input[0])] if node.input[0] in unplaced else []
            replacements[node.output[0]] = [*first, product]
        elif wiring.is_token_lookup(node):
            replacements[node.output[0]] = _lookup(wiring, node)
    taken = {nodes[-1].output[0] for nodes in replacements.values()} - set(replacements)
    kept = (node for node in wiring.nodes if node.output[0] not in taken)
    wiring.commit(new for node in kept for new in replacements.get(node.output[0], [node]))


def _fixed(wiring: Wiring, name: str, seen: Sequence[np.ndarray]) -> NodeProto:
    """Rounds `name` to bytes. Steps of 2^(1/8) keep another CPU's last bits out of the graph."""
    low = min(0.0, *(float(each.min()) for each in seen))
    high = max(1e-6, *(float(each.max()) for each in seen))
    step = np.exp2(np.ceil(8 * np.log2((high - low) / 255)) / 8)
    zero = round(255 * -low / (high - low))
    inputs = [
        name,
        wiring.add_constant(f"{name}/step", np.array(step, np.float32)),
        wiring.add_constant(f"{name}/zero", np.array(zero, np.uint8)),
    ]
    return helper.make_node("QuantizeLinear", inputs, [f"{name}/bytes"])


def _rounded(matrix: np.ndarray, axis: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers within +-`limit`, and the scales, shared along `axis`, that restore `matrix`."""
    peaks = np.maximum(matrix.max(axis, keepdims=True), -matrix.min(axis, keepdims=True))
    scales = np.where(peaks > 0, peaks / limit, 1).astype(np.float32)
    steps = matrix / scales
    return steps.round(out=steps).astype(np.int8), scales


def _linear(wiring: Wiring, matmul: NodeProto, rounding: NodeProto | None) -> NodeProto:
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
    matrix, scale, shift = (
        wiring.add_constant(f"{output}/{name}", value)
        for name, value in {"weights": integers, "scales": scales[0], "bias": bias}.items()
    )
    if rounding is None:
        kind, inputs = DYNAMIC_PRODUCT, [matmul.input[0], matrix, scale, "", shift]
    else:
        _, step, zero = rounding.input
        kind = FIXED_PRODUCT
        inputs = [rounding.output[0], matrix, step, scale, zero, "", shift]
    return helper.make_node(kind, inputs, [output], domain=RUNTIME_DOMAIN)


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
