"""Writes encoder folders, and only ones that agree with torch."""

import copy
import hashlib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from torch import nn

from fewlabel_models.errors import FewlabelError, TooLarge
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.modalities.preprocessing import Prepared, Preprocessor, stacked
from fewlabel_models.runtime.encoder import (
    ADAPTER_FILE,
    GRAPH_FILE,
    SPEC_FILE,
    TOKENIZER_FILE,
    Encoder,
    EncoderSpec,
    Precision,
)
from fewlabel_models.runtime.onnx_graphs import DYNAMIC_PRODUCT, batch_axis
from fewlabel_training.export.fusion import fuse_normalisation, trace_fused, transformer_configs
from fewlabel_training.export.packing import pack_texts
from fewlabel_training.export.parity import (
    graph_vectors,
    is_faithful,
    require_agreement,
    torch_vectors,
    usable,
)
from fewlabel_training.export.quantization import quantize as to_int8
from fewlabel_training.export.smoothing import smooth_activations
from fewlabel_training.export.tracing import OUTPUT_NAME, trace_quickly, trace_thoroughly
from fewlabel_training.export.wiring import Wiring
from fewlabel_training.quiet import first_line

BASE_OUTPUT = "base"
PARITY_SAMPLES = 3
MAX_GRAPH_BYTES = 2_100_000_000
"""One ONNX file holds at most 2 GiB."""


class UnitLength(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(self.inner(batch), dim=1)


def export_encoder(
    module: nn.Module,
    preprocessor: Preprocessor,
    folder: Path,
    *,
    samples: Sequence[Input],
    backbone: str,
    quantize: bool = False,
    exact_copy: Path | None = None,
) -> EncoderSpec:
    """Write `module`, followed by L2 normalisation, as a base encoder folder.

    The module maps one tensor, int64 (1, tokens), float32 (batch, channels, height, width) or
    float32 (batch, d), to (batch, width). It is left in evaluation mode. `samples` are raw
    inputs from the pool, for the checks. With `quantize`, int8 is used if it stays faithful,
    and then the float32 graph goes to `exact_copy`.
    """
    module = UnitLength(module).eval()
    example, *extremes = preprocessor.probes()
    pool = usable(preprocessor, samples if quantize else samples[:PARITY_SAMPLES])
    checked, ranges = pool[:PARITY_SAMPLES] + extremes, []
    axes = preprocessor.spec.free_axes
    model, width = _verified_graph(module, stacked([example] * (1 + (0 in axes))), axes, checked)
    if preprocessor.tokenizer and (packed := _packed(model, example, checked)):
        model, ranges = packed, _range_probes(extremes[-1][0])
    rounded = _faithful_int8(model, pool, extremes, ranges) if quantize else None
    if rounded and exact_copy:
        exact_copy.parent.mkdir(parents=True, exist_ok=True)
        exact_copy.write_bytes(model.SerializeToString())
    return _write(
        folder,
        _batched_if_exact(rounded or model, [example, *checked]),
        preprocessor,
        backbone,
        "int8" if rounded else "fp32",
        dimensions=width,
        base_width=width,
    )


def attach_adapter(
    base: Path,
    adapter: nn.Module,
    folder: Path,
    *,
    base_vectors: np.ndarray,
    samples: Sequence[Input],
) -> Encoder:
    """Write the encoder in `base`, followed by `adapter`, as one graph in `folder`.

    A few `base_vectors` and raw `samples` serve to check it against torch.
    """
    encoder = Encoder.load(base)
    module = UnitLength(adapter).eval()
    example = np.eye(2, encoder.spec.dimensions, dtype=np.float32)
    rows = np.asarray(base_vectors[:64], dtype=np.float32)
    tail, width = _verified_graph(module, example, {0: "batch"}, [rows, rows[:1]])
    model = _with_width(_chain(onnx.load(base / GRAPH_FILE, load_external_data=False), tail), width)
    preprocessor = encoder.preprocessor
    checked = usable(preprocessor, samples[:PARITY_SAMPLES]) or preprocessor.probes()[:1]
    unadapted = encoder.run([Prepared(each) for each in checked])
    require_agreement(model, checked, graph_vectors(tail, [unadapted]))
    _write(
        folder,
        model,
        preprocessor,
        encoder.spec.backbone,
        encoder.spec.precision,
        dimensions=width,
        base_width=cast(int, adapter.base_width),
        adapter=tail,
    )
    return Encoder.load(folder)


def _verified_graph(
    module: nn.Module, example: np.ndarray, free_axes: dict[int, str], checked: list[np.ndarray]
) -> tuple[onnx.ModelProto, int]:
    """The first of the ways to export that agrees with torch on `checked`, and its width."""
    size = sum(weights.nbytes for weights in module.parameters())
    if size > MAX_GRAPH_BYTES:
        raise TooLarge(
            f"The encoder has {size / 1e9:.1f} GB of weights, and the limit is "
            f"{MAX_GRAPH_BYTES / 1e9:.1f} GB. Choose a smaller --backbone."
        )
    expected = torch_vectors(module, checked)
    ways = [trace_fused] if transformer_configs(module) else []
    for trace in (*ways, trace_quickly, trace_thoroughly):
        try:
            model = trace(module, example, free_axes)
            fuse_normalisation(model)
            require_agreement(model, checked, expected)
        except Exception as error:  # Neither the exporters nor onnxruntime raise anything narrower.
            fault = first_line(error)
        else:
            return _with_width(model, expected.shape[1]), expected.shape[1]
    raise FewlabelError(
        f"The encoder could not be exported faithfully, so it was not saved. {fault}. "
        "Choose another --backbone."
    )


def _with_width(model: onnx.ModelProto, width: int) -> onnx.ModelProto:
    output = onnx.helper.make_tensor_value_info(OUTPUT_NAME, onnx.TensorProto.FLOAT, [None, width])
    model.graph.output[0].CopyFrom(output)
    return model


def _packed(
    model: onnx.ModelProto, example: np.ndarray, checked: list[np.ndarray]
) -> onnx.ModelProto | None:
    """The graph for many texts at a time, if it is of a kind that can be packed."""
    packed = copy.deepcopy(model)
    try:
        pack_texts(packed, example)
        batch_axis(packed).dim_param = "batch"
        require_agreement(packed, [stacked(checked)], graph_vectors(model, checked))
    except Exception:  # An unsuitable graph fails in the rewrite, in onnxruntime or in the check.
        return None
    return packed


def _range_probes(longest: np.ndarray) -> list[np.ndarray]:
    """Made-up texts of many lengths. The largest activations belong to the model, not to a pool."""
    rng = np.random.default_rng(0)
    lengths = [length for length in (0, 1, 2, 4, 8, 16, 32, 64) for _ in range(2)]
    middles = (rng.permutation(longest[1:-1])[:length] for length in lengths)
    return [np.r_[longest[0], middle, longest[-1]][None] for middle in middles] + [longest[None]]


def _batched_if_exact(model: onnx.ModelProto, checked: list[np.ndarray]) -> onnx.ModelProto:
    """Allow batches only if every input gets the same bits in one as it does alone."""
    if batch_axis(model).dim_param:
        try:
            vectors = graph_vectors(model, [stacked(checked), *checked])
            exact = np.array_equal(vectors[: len(checked)], vectors[len(checked) :])
        except Exception:  # The trace has the batch's size baked in.
            exact = False
        if not exact or any(node.op_type == DYNAMIC_PRODUCT for node in model.graph.node):
            batch_axis(model).dim_value = 1
    return model


def _faithful_int8(
    model: onnx.ModelProto,
    pool: list[np.ndarray],
    probes: list[np.ndarray],
    ranges: list[np.ndarray],
) -> onnx.ModelProto | None:
    """The fastest int8 that is faithful on `pool`.

    Activations in the fixed `ranges` beat those scaled in each run, and plain beat smoothed.
    """
    wiring = Wiring(model)
    if len(pool) < 2 or not (
        wiring.linear_inputs() or any(map(wiring.is_token_lookup, wiring.nodes))
    ):
        return None
    exact = graph_vectors(model, pool)
    for fixed, smoothed in product([ranges, []] if ranges else [[]], (False, True)):
        rounded = copy.deepcopy(model)
        if smoothed:
            smooth_activations(rounded, probes)
        to_int8(rounded, fixed)
        if is_faithful(graph_vectors(rounded, pool), exact):
            return rounded
    return None


def _chain(first: onnx.ModelProto, second: onnx.ModelProto) -> onnx.ModelProto:
    """The graph that feeds the output of `first` to `second`, and gives that out as well."""
    second = onnx.compose.add_prefix(second, "adapter/")
    graph, joint = first.graph, second.graph.input[0].name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [BASE_OUTPUT if name == OUTPUT_NAME else name for name in names]
    graph.node.append(onnx.helper.make_node("Identity", [BASE_OUTPUT], [joint]))
    graph.node.extend(second.graph.node)
    graph.node.append(
        onnx.helper.make_node("Identity", [second.graph.output[0].name], [OUTPUT_NAME])
    )
    graph.initializer.extend(second.graph.initializer)
    graph.output.append(graph.output[0])
    graph.output[1].name = BASE_OUTPUT
    return first


def _write(
    folder: Path,
    model: onnx.ModelProto,
    preprocessor: Preprocessor,
    backbone: str,
    precision: Precision,
    *,
    dimensions: int,
    base_width: int,
    adapter: onnx.ModelProto | None = None,
) -> EncoderSpec:
    files = {GRAPH_FILE: model.SerializeToString()}
    if adapter is not None:
        files[ADAPTER_FILE] = adapter.SerializeToString()
    if preprocessor.tokenizer is not None:
        files[TOKENIZER_FILE] = preprocessor.tokenizer.to_str().encode()
    digest = hashlib.sha256(preprocessor.spec.model_dump_json().encode())
    for content in files.values():
        digest.update(content)
    spec = EncoderSpec(
        kind=preprocessor.spec.kind,
        version=digest.hexdigest()[:12],
        dimensions=dimensions,
        base_width=base_width,
        backbone=backbone,
        precision=precision,
        preprocessing=preprocessor.spec,
    )
    folder.mkdir(parents=True, exist_ok=True)
    # The spec goes first and comes back last, so a half-written folder never loads.
    (folder / SPEC_FILE).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / SPEC_FILE).write_text(spec.model_dump_json(indent=2), encoding="utf-8")
    return spec
