"""`head.onnx`: embeddings (batch, dimensions) in, calibrated probabilities (batch, classes) out."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from fewlabel_models.heads.linear import LinearHead


def write_head(head: LinearHead, path: Path) -> None:
    dimensions, classes = head.weights.shape
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["embeddings", "weights", "bias"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"], axis=1),
        ],
        "head",
        [helper.make_tensor_value_info("embeddings", TensorProto.FLOAT, ["batch", dimensions])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", classes])],
        [
            numpy_helper.from_array(head.weights.astype("float32"), "weights"),
            numpy_helper.from_array(head.bias.astype("float32"), "bias"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    path.write_bytes(model.SerializeToString())


def read_head(path: Path) -> LinearHead:
    tensors = onnx.load_from_string(path.read_bytes()).graph.initializer
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in tensors):
        raise ValueError("the head refers to another file")
    return LinearHead(**{tensor.name: numpy_helper.to_array(tensor) for tensor in tensors})
