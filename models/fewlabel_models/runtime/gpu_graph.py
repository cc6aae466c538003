"""A stored graph, rewritten for a GPU.

The stored one suits a CPU: int8 products, and attention and pooling text by text. A GPU has no
kernels for the first and wants the others in one piece.
"""

from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fewlabel_models.runtime.onnx_graphs import (
    ATTENTION,
    DYNAMIC_PRODUCT,
    FIXED_PRODUCT,
    LENGTHS,
    REAL_TOKENS,
    contributing,
)

_POOLINGS = ("ReduceMean", "ReduceMax", "Gather")


def body_of(node: NodeProto) -> list[NodeProto]:
    return [each for attribute in node.attribute for each in attribute.g.node]


def rewrite(model: onnx.ModelProto) -> None:
    graph, new = model.graph, _Writer(model.graph)
    sources = {node.output[0]: node.input[0] for node in graph.node if node.input}
    joins = {n.input[0]: n.output[0] for n in graph.node if n.op_type == "ConcatFromSequence"}
    for node in graph.node:
        body = body_of(node)
        if node.op_type == DYNAMIC_PRODUCT:
            new.product(node, node.input[0], scales=node.input[2])
        elif node.op_type == FIXED_PRODUCT:
            new.product(node, sources[node.input[0]], scales=node.input[3])
        elif len(body) == 1 and body[0].op_type in (ATTENTION, *_POOLINGS):
            spread = [new.spread(sources[name]) for name in node.input]
            if body[0].op_type == ATTENTION:
                result = new.attention(body[0], spread)
            else:
                result = new.pooling(body[0], spread[0], node.attribute[0].g)
            new.name(result, joins[node.output[0]])
        elif node.output[0] not in new.named:
            new.nodes.append(node)
    kept, needed = contributing(new.nodes, [each.name for each in graph.output])
    tensors = [tensor for name, tensor in new.constants.items() if name in needed]
    graph.CopyFrom(helper.make_graph(kept, graph.name, graph.input, graph.output, tensors))


class _Writer:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes: list[NodeProto] = []
        self.named: set[str] = set()
        self._steps: dict[str, str] = {}

    def name(self, value: str, output: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [output]))
        self.named.add(output)

    def product(self, node: NodeProto, source: str, scales: str) -> None:
        """Only products run in float16. Sums and norms, where it would overflow, stay float32."""
        name, bias = node.input[1], node.input[-1]
        integers, factors = (numpy_helper.to_array(self.constants[n]) for n in (name, scales))
        self.constants[name] = numpy_helper.from_array((integers * factors).astype("f2"), name)
        product = self._step("MatMul", self._cast(source, TensorProto.FLOAT16), name)
        self.name(self._step("Add", self._cast(product), bias), node.output[0])

    def spread(self, packed: str) -> str:
        """(texts, tokens, width). A shorter text repeats its last token."""
        counted = self._step("CumSum", self._flat_mask(), self._step("Squeeze", self._whole(0)))
        places = self._step("Sub", counted, self._whole(1))
        rows = self._step("Reshape", places, self._step("Shape", REAL_TOKENS))
        return self._step("Gather", self._step("Squeeze", packed, self._whole(0)), rows)

    def attention(self, node: NodeProto, spread: list[str]) -> str:
        """Under a mask, and then packed again."""
        mixed = self._like(node, *spread, "", self._cast(REAL_TOKENS, TensorProto.INT32))
        real = self._step("Squeeze", self._step("NonZero", self._flat_mask()), self._whole(0))
        rows = self._step("Gather", self._step("Flatten", mixed, axis=2), real)
        return self._step("Unsqueeze", rows, self._whole(0))

    def pooling(self, node: NodeProto, spread: str, body: onnx.GraphProto) -> str:
        if node.op_type != "ReduceMean":  # The repeats change no first, last or largest token.
            self.constants |= {tensor.name: tensor for tensor in body.initializer}
            return self._like(node, spread, *node.input[1:])
        lengths = self._step("Unsqueeze", self._cast(LENGTHS), self._whole(1))
        shares = self._step("Div", self._cast(REAL_TOKENS), lengths)
        means = self._step("MatMul", self._step("Unsqueeze", shares, self._whole(1)), spread)
        return self._step("Squeeze", means, self._whole(1))

    def _flat_mask(self) -> str:
        return self._step("Reshape", self._cast(REAL_TOKENS, TensorProto.INT64), self._whole(-1))

    def _cast(self, value: str, to: int = TensorProto.FLOAT) -> str:
        return self._step("Cast", value, to=to)

    def _whole(self, number: int) -> str:
        name = f"gpu/number/{number}"
        self.constants[name] = numpy_helper.from_array(np.array([number], np.int64), name)
        return name

    def _like(self, node: NodeProto, *inputs: str) -> str:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        return self._step(node.op_type, *inputs, domain=node.domain, **attributes)

    def _step(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """The name of the result. A step that was taken before is not taken again."""
        if (key := repr((operator, inputs, attributes))) not in self._steps:
            self._steps[key] = output = f"gpu/{len(self._steps)}"
            self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return self._steps[key]
