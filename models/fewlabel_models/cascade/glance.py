"""A guess at an encoder's vector for an image, from the same encoder's look at a smaller copy."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from fewlabel_models.geometry.prototypes import blends_of
from fewlabel_models.modalities.preprocessing import INPUT_NAME, Prepared
from fewlabel_models.runtime.encoder import GRAPH_FILE, Encoder
from fewlabel_models.runtime.onnx_graphs import ATTENTION, contributing
from fewlabel_models.runtime.sessions import open_session

_SIDE = 7 / 16  # Of the encoder's own, which leaves a fifth of the pixels.
_RIDGE = 0.3
_PROTOTYPES = 128

_made: WeakKeyDictionary[Encoder, Encoder | None] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class GlanceStudent:
    """`table` turns a glance into a guess. `prototypes` are blends of the pool's glances."""

    glance: Encoder
    table: np.ndarray
    prototypes: np.ndarray

    @classmethod
    def fit(cls, glance: Encoder, glances: np.ndarray, vectors: np.ndarray) -> "GlanceStudent":
        """Ridge regression, drawn towards taking the glance for the vector that it shrank from."""
        spread = glances.T @ glances + _RIDGE * np.eye(glances.shape[1])
        prior = np.eye(glances.shape[1], vectors.shape[1]) / 2
        table = np.linalg.solve(spread, glances.T @ vectors + _RIDGE * prior).astype(np.float32)
        return cls(glance, table, blends_of(glances, _PROTOTYPES, glances))

    def guess(self, prepared: Sequence[Prepared]) -> np.ndarray:
        return self.guess_from(self.glance.run(prepared))

    def guess_from(self, glances: np.ndarray) -> np.ndarray:
        """Shorter the less an image is like any in the pool."""
        rows = glances[:, None]  # Row by row, so that a batch changes no rounding.
        return (rows @ self.table)[:, 0] * (rows @ self.prototypes.T).max(axis=2).clip(0)


def glance_of(encoder: Encoder, folder: Path) -> Encoder | None:
    """The encoder in `folder`, but shrinking what it has prepared. None if it cannot do that."""
    if encoder not in _made:
        model = onnx.load(folder / GRAPH_FILE, load_external_data=False)
        try:
            _made[encoder] = _shrunk(encoder, model)
        except Exception:  # The graph has its size baked in. onnxruntime raises nothing narrower.
            _made[encoder] = None
    return _made[encoder]


def _shrunk(encoder: Encoder, model: onnx.ModelProto) -> Encoder:
    graph, probe = model.graph, encoder.preprocessor.probes()[0]
    size = [round(side * _SIDE) for side in probe.shape[2:]]
    if any(node.op_type == ATTENTION for node in graph.node):
        size = _fewer_positions(model, probe)
    for axis, side in zip(graph.input[0].type.tensor_type.shape.dim[2:], size, strict=True):
        axis.dim_value = side
    (inner := copy.copy(encoder)).use_graph(smaller := model.SerializeToString())
    if encoder.on_gpu:
        inner.prefer_gpu(smaller, [_resized(e, size) for e in encoder.preprocessor.probes()])
    run = partial(inner.run, adapted=False)
    small: Any = copy.copy(inner)
    small.run = lambda prepared: run(
        [replace(e, tensor=_resized(e.tensor, size)) for e in prepared]
    )
    width, version = small.run([Prepared(probe)]).shape[1], f"{encoder.spec.version}-glance"
    small.spec = encoder.spec.model_copy(update={"version": version, "dimensions": width})
    return small


def _fewer_positions(model: onnx.ModelProto, probe: np.ndarray) -> list[int]:
    """Resample the grid of positions that a transformer adds to its patches. Returns the size."""
    from scipy import ndimage

    graph = model.graph
    add = next(node for node in graph.node if node.op_type == "Add")
    nodes, needed = contributing(graph.node, [add.input[1]])
    tensors = [each for each in graph.initializer if each.name in needed]
    output = helper.make_empty_tensor_value_info(add.input[1])
    part = helper.make_graph(nodes, "positions", graph.input, [output], tensors)
    alone = helper.make_model(part, opset_imports=model.opset_import, ir_version=model.ir_version)
    positions = open_session(alone.SerializeToString()).run(None, {INPUT_NAME: probe})[0][0]
    side = math.isqrt(len(positions))
    fewer, special = round(side * _SIDE), len(positions) - side**2
    grid, zoom = positions[special:].reshape(side, side, -1), (fewer / side, fewer / side, 1)
    grid = ndimage.zoom(grid, zoom, mode="nearest", grid_mode=True).reshape(fewer**2, -1)
    shrunk = np.r_[positions[:special], grid][None]
    for tensor in (node.attribute[0].t for node in graph.node if node.op_type == "Constant"):
        if tensor.data_type == tensor.INT64:  # A trace may have the number of tokens in a shape.
            values = numpy_helper.to_array(tensor).copy()
            values[values == len(positions)] = shrunk.shape[1]
            tensor.CopyFrom(numpy_helper.from_array(values))
    graph.initializer.append(numpy_helper.from_array(shrunk, name := "glance/positions"))
    add.input[1] = name
    return [length // side * fewer for length in probe.shape[2:]]


def _resized(tensor: np.ndarray, size: list[int]) -> np.ndarray:
    """(1, planes, height, width) to another height and width."""
    planes = (Image.fromarray(np.ascontiguousarray(each)) for each in tensor[0])
    return np.array([[each.resize(size[::-1], Image.Resampling.BICUBIC) for each in planes]])
