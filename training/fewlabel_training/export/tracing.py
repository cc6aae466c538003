"""A torch module as an ONNX graph that says nothing about where it was made."""

import io
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import torch
from torch import nn

from fewlabel_models.modalities.preprocessing import INPUT_NAME
from fewlabel_training.quiet import quietly

OPSET = 20
OUTPUT_NAME = "embedding"
_UNUSED_NAME = "traced_result"


def trace_quickly(
    module: nn.Module, example: np.ndarray, free_axes: dict[int, str]
) -> onnx.ModelProto:
    """Export through TorchScript, which records one run and so may bake in its shape.

    `free_axes` names the axes of the input that may differ from the example's.
    """
    # On failure the exporter prints the whole graph from C++, whatever `verbose` says.
    with patch.object(torch._C, "_jit_onnx_log"):
        file = io.BytesIO()
        axes = {INPUT_NAME: free_axes}
        _export(
            module, example, output_names=[OUTPUT_NAME], f=file, dynamic_axes=axes, dynamo=False
        )
    return _anonymous(onnx.load_from_string(file.getvalue()))


def trace_thoroughly(
    module: nn.Module, example: np.ndarray, free_axes: dict[int, str]
) -> onnx.ModelProto:
    """Export through torch.export, which covers more models and takes many times as long."""
    # This exporter names values after operators, and "embedding" is one of those too.
    program = _export(module, example, output_names=[_UNUSED_NAME], dynamic_shapes=(free_axes,))
    model = onnx.compose.add_prefix(
        program.model_proto, "traced/", rename_inputs=False, rename_outputs=False
    )
    model.graph.node.append(onnx.helper.make_node("Identity", [_UNUSED_NAME], [OUTPUT_NAME]))
    model.graph.output[0].name = OUTPUT_NAME
    return _anonymous(model)


def _export(module: nn.Module, example: np.ndarray, **options: Any) -> Any:
    with quietly(), torch.no_grad():
        return torch.onnx.export(
            module,
            (torch.from_numpy(example),),
            input_names=[INPUT_NAME],
            opset_version=OPSET,
            verbose=False,
            **options,
        )


def _anonymous(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")  # Stack traces, with the paths of this machine.
        part.ClearField("doc_string")
    return model
