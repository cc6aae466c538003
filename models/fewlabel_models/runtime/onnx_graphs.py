"""What the exporter and `gpu` share about an encoder's ONNX graph: its names, and two tools."""

from collections.abc import Iterable, Sequence

import onnx

RUNTIME_DOMAIN = "com.microsoft"
"""Where onnxruntime keeps its fused operators. Its CPU build has them on every platform."""

ATTENTION = "MultiHeadAttention"
DYNAMIC_PRODUCT = "DynamicQuantizeMatMul"
"""An int8 product that scales its input by the whole batch's range."""
FIXED_PRODUCT = "MatMulIntegerToFloat"
"""An int8 product whose input was rounded on a fixed scale."""

REAL_TOKENS = "packed/real"
"""In a graph that packs texts: which ids are not padding, (texts, tokens)."""
LENGTHS = "packed/lengths"
"""In a graph that packs texts: the tokens in each, (texts,)."""


def batch_axis(model: onnx.ModelProto) -> onnx.TensorShapeProto.Dimension:
    """Named if the graph takes several inputs in a run, else fixed at 1."""
    return model.graph.input[0].type.tensor_type.shape.dim[0]


def contributing(
    nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The `nodes` that `outputs` depend on, in order, and the name of every tensor needed."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    return kept[::-1], needed
