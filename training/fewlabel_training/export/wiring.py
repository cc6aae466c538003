"""Looking up and editing the connections of a flat ONNX graph."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from fewlabel_models.modalities.preprocessing import INPUT_NAME
from fewlabel_models.runtime.onnx_graphs import RUNTIME_DOMAIN, contributing

_REARRANGING = ("Reshape", "Unsqueeze", "Compress", "Concat", "Slice")


class Wiring:
    """A snapshot of a model's connections, good until `commit`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Identity" and node.input[0] in self._constants:
                self._constants[node.output[0]] = self._constants[node.input[0]]

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def is_matrix(self, name: str) -> bool:
        return self.is_constant(name) and len(self._constants[name].dims) == 2

    def is_linear(self, node: NodeProto) -> bool:
        return node.op_type == "MatMul" and self.is_matrix(node.input[1])

    def linear_inputs(self) -> list[str]:
        return list(dict.fromkeys(node.input[0] for node in self.nodes if self.is_linear(node)))

    def is_token_lookup(self, node: NodeProto) -> bool:
        if node.op_type != "Gather" or not self.is_matrix(node.input[0]):
            return False
        ids = node.input[1]
        while ids in self.producers and self.producers[ids].op_type in _REARRANGING:
            ids = self.producers[ids].input[0]
        return ids == INPUT_NAME

    def add_constant(self, name: str, value: np.ndarray) -> str:
        self.model.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def made_by(self, name: str, op_type: str) -> NodeProto | None:
        node = self.producers.get(name)
        return node if node is not None and node.op_type == op_type else None

    def commit(self, nodes: Iterable[NodeProto]) -> None:
        """Make `nodes` the graph, less whatever the output does not depend on."""
        graph = self.model.graph
        kept, needed = contributing(list(nodes), (output.name for output in graph.output))
        del graph.node[:]
        graph.node.extend(kept)
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in needed:
                del graph.initializer[index]
        if all(opset.domain != RUNTIME_DOMAIN for opset in self.model.opset_import):
            self.model.opset_import.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
