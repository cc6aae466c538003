"""Many texts in one run of a graph that was traced on one, with no work spent on padding.

The texts' tokens are laid end to end as if they were one text. Operations that treat each token
alike then serve them all while the weights are read once. Only attention and pooling go text by
text. The graph takes (texts, tokens) ids filled up with `PADDING`, or one unpadded text.
"""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fewlabel_models.modalities.preprocessing import INPUT_NAME
from fewlabel_models.runtime.onnx_graphs import ATTENTION, LENGTHS, REAL_TOKENS
from fewlabel_training.export.fusion import TOKEN_WISE
from fewlabel_training.export.parity import values_inside
from fewlabel_training.export.wiring import Wiring

_IDS, _POSITIONS = "packed/ids", "packed/positions"


def pack_texts(model: onnx.ModelProto, probe: np.ndarray) -> None:
    """Rewrite a float32 graph in place. Only a check against the original shows that it worked."""
    wiring = Wiring(model)
    computed = [name for name in wiring.producers if not wiring.is_constant(name)]
    values = dict(zip(computed, values_inside(model, computed, [probe])[0], strict=True))
    nodes = _unpadding(wiring)
    tokens: set[str] = set()  # Tensors that hold every text's tokens.
    private: set[str] = set()  # Tensors of one text, on the way from its tokens to its vector.
    pooling: list[NodeProto] = []
    after: list[NodeProto] = []
    pooled: set[str] = set()
    for node in wiring.nodes:
        reads_tokens = not tokens.isdisjoint(node.input)
        if node.op_type == "Gather" and wiring.is_matrix(node.input[0]):
            nodes += _lookup(wiring, node, values)
            tokens.update(node.output)
        elif node.op_type == ATTENTION:
            nodes += _text_by_text(wiring, [node], list(node.input), list(node.output), axis=1)
            tokens.update(node.output)
        elif reads_tokens and (node.op_type in TOKEN_WISE or wiring.is_linear(node)):
            nodes.append(node)
            tokens.update(node.output)
        elif reads_tokens or not private.isdisjoint(node.input):
            pooling.append(node)
            (pooled if values[node.output[0]].ndim == 2 else private).update(node.output)
        elif not pooled.isdisjoint(node.input):
            after.append(node)
            pooled.update(node.output)
        else:
            nodes.append(node)
    read = list(dict.fromkeys(name for node in pooling for name in node.input if name in tokens))
    made = [name for node in pooling for name in node.output if name in pooled]
    wiring.commit([*nodes, *_text_by_text(wiring, pooling, read, made, axis=0), *after])


def _unpadding(wiring: Wiring) -> list[NodeProto]:
    """Makes the packed ids and each token's position in its text, both (1, all tokens)."""
    zero, one, last = (
        wiring.add_constant(f"packed/{name}", np.array([value], np.int64))
        for name, value in {"zero": 0, "one": 1, "last": -1}.items()
    )
    node = helper.make_node
    return [
        node("GreaterOrEqual", [INPUT_NAME, zero], [REAL_TOKENS]),
        node("Cast", [REAL_TOKENS], ["packed/counts"], to=TensorProto.INT64),
        node("ReduceSum", ["packed/counts", one], [LENGTHS], keepdims=0),
        node("Reshape", [REAL_TOKENS, last], ["packed/kept"]),
        node("Compress", [INPUT_NAME, "packed/kept"], ["packed/flat"]),
        node("Unsqueeze", ["packed/flat", zero], [_IDS]),
        node("NonZero", [REAL_TOKENS], ["packed/places"]),
        node("Gather", ["packed/places", one], [_POSITIONS]),
    ]


def _lookup(wiring: Wiring, gather: NodeProto, values: dict[str, np.ndarray]) -> list[NodeProto]:
    """Point an embedding table at the packed ids, the positions, or its one row that is used."""
    if wiring.is_token_lookup(gather):
        gather.input[1] = _IDS
        return [gather]
    rows = values[gather.input[1]].ravel()
    first = wiring.add_constant(f"{gather.output[0]}/first", rows[:1, None])
    if (rows == rows[0]).all():
        gather.input[1] = first
        return [gather]
    gather.input[1] = f"{gather.output[0]}/positions"
    return [helper.make_node("Add", [_POSITIONS, first], [gather.input[1]]), gather]


def _text_by_text(
    wiring: Wiring, nodes: list[NodeProto], inputs: list[str], outputs: list[str], *, axis: int
) -> list[NodeProto]:
    """Run `nodes` on each text's share of `inputs`, and join its `outputs` along `axis`."""
    used = dict.fromkeys(name for node in nodes for name in node.input if wiring.is_constant(name))
    body = helper.make_graph(
        nodes,
        outputs[0],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(wiring.value(name), name) for name in used],
    )
    body = onnx.compose.add_prefix_graph(body, f"{outputs[0]}/one/")
    apart, results = ([f"{name}/apart" for name in names] for names in (inputs, outputs))
    node = helper.make_node
    return [
        *(node("SplitToSequence", [name, LENGTHS], [f"{name}/apart"], axis=1) for name in inputs),
        node("SequenceMap", apart, results, body=body),
        *(node("ConcatFromSequence", [f"{name}/apart"], [name], axis=axis) for name in outputs),
    ]
