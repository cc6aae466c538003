"""`head.onnx`: `embeddings` (batch, width) in, calibrated `probabilities` (batch, classes) out.

A head that knows "none of these" has a second output, `none` (batch, 1). The two add up to 1.
A head for tags gives each tag's own probability, and a second output `labels`: whether it is given.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.tags.head import TagHead


def write_head(head: LinearHead | TagHead, path: Path) -> None:
    node, classes = helper.make_node, head.class_count
    constants = {"weights": head.weights.astype("float32"), "bias": head.bias.astype("float32")}
    nodes = [node("Gemm", ["embeddings", "weights", "bias"], ["logits"])]
    widths = {"embeddings": len(head.weights), "probabilities": classes}
    if isinstance(head, TagHead):
        widths["labels"] = classes
        constants |= {"cuts": head.cuts.astype("float32"), "power": np.array(head.power, "float32")}
        nodes += [
            node("Sigmoid", ["logits"], ["probabilities"]),
            node("GreaterOrEqual", ["probabilities", "cuts"], ["labels"]),
        ]
    elif head.parts:
        widths["none"] = 1
        constants |= {
            "softness": np.array(head.softness, "float32"),
            "columns": np.array([classes, head.parts]),
            "answers": np.array([classes, 1]),
            "axis": np.array([1]),
        }
        nodes += [
            node("Split", ["logits", "columns"], ["classes", "parts"], axis=1),
            node("Div", ["parts", "softness"], ["sharp parts"]),
            node("ReduceLogSumExp", ["sharp parts", "axis"], ["sharp background"]),
            node("Mul", ["sharp background", "softness"], ["background"]),
            node("Concat", ["classes", "background"], ["all logits"], axis=1),
            node("Softmax", ["all logits"], ["all probabilities"], axis=1),
            node("Split", ["all probabilities", "answers"], ["probabilities", "none"], axis=1),
        ]
    else:
        nodes.append(node("Softmax", ["logits"], ["probabilities"], axis=1))
    source, *results = (
        helper.make_tensor_value_info(
            name, TensorProto.BOOL if name == "labels" else TensorProto.FLOAT, ["batch", width]
        )
        for name, width in widths.items()
    )
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "head", [source], results, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    path.write_bytes(model.SerializeToString())


def read_head(path: Path) -> LinearHead | TagHead:
    tensors = onnx.load_from_string(path.read_bytes()).graph.initializer
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in tensors):
        raise ValueError("the head refers to another file")
    found = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    if "cuts" in found:
        return TagHead(found["weights"], found["bias"], found["cuts"], float(found["power"]))
    parts = int(found["columns"][1]) if "columns" in found else 0
    return LinearHead(found["weights"], found["bias"], parts, float(found.get("softness", 1)))
