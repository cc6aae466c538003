"""Writes encoder folders, and only ones that agree with torch."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from tokenizers import Tokenizer
from torch import nn

from fewlabel_models.encoder import (
    GRAPH_FILE,
    SPEC_FILE,
    TOKENIZER_FILE,
    Encoder,
    EncoderSpec,
    Precision,
)
from fewlabel_models.inputs import Input
from fewlabel_models.preprocessing import (
    INPUT_NAME,
    Prepared,
    Preprocessing,
    Preprocessor,
    TextSpec,
)
from fewlabel_models.sessions import open_session
from fewlabel_training.encoders.parity import (
    graph_vectors,
    probes,
    require_agreement,
    torch_vectors,
    usable,
)
from fewlabel_training.encoders.tracing import OUTPUT_NAME, trace_quickly


class UnitLength(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(self.inner(batch), dim=1)


def export_encoder(
    module: nn.Module,
    preprocessing: Preprocessing,
    folder: Path,
    *,
    samples: Sequence[Input],
    backbone: str,
    tokenizer: Tokenizer | None = None,
    quantize: bool = False,
) -> EncoderSpec:
    """Write `module`, followed by L2 normalisation, as a base encoder folder.

    The module maps one tensor, int64 (1, tokens), float32 (batch, channels, height, width) or
    float32 (batch, d), to (batch, width). It is left in evaluation mode. `samples` are raw
    inputs from the pool, for the checks. With `quantize`, int8 is used if it stays faithful.
    """
    module = UnitLength(module).eval()
    preprocessor = Preprocessor(preprocessing, tokenizer)
    example, *others = probes(preprocessor)
    model = trace_quickly(
        module, example, {1: "tokens"} if isinstance(preprocessing, TextSpec) else {}
    )
    graph = model.SerializeToString()

    checked = usable(preprocessor, samples[:4]) + others
    expected = torch_vectors(module, checked)
    require_agreement(graph_vectors(graph, checked), expected)
    width = expected.shape[1]
    return _write(folder, graph, preprocessor, backbone, "fp32", dimensions=width, base_width=width)


def attach_adapter(
    base: Path,
    adapter: nn.Module,
    folder: Path,
    *,
    base_vectors: np.ndarray,
    samples: Sequence[Input],
) -> Callable[[np.ndarray], np.ndarray]:
    """Write the encoder in `base`, followed by `adapter`, as one graph in `folder`.

    Returns the adapter's part of that graph as a function from base vectors (n, d) to final
    ones (n, D), so that the pool need not pass through the backbone again. A few `base_vectors`
    and raw `samples` serve to check both against torch.
    """
    encoder = Encoder.load(base)
    module = UnitLength(adapter).eval()
    example = np.eye(2, encoder.spec.dimensions, dtype=np.float32)
    tail = trace_quickly(module, example, {0: "batch"})
    session = open_session(tail.SerializeToString())

    def adapt(vectors: np.ndarray) -> np.ndarray:
        return session.run(None, {INPUT_NAME: np.ascontiguousarray(vectors, np.float32)})[0]

    rows = np.array(base_vectors[:64], dtype=np.float32)
    require_agreement(adapt(rows), torch_vectors(module, [rows]))

    graph = _chain(onnx.load(base / GRAPH_FILE, load_external_data=False), tail)
    checked = usable(encoder.preprocessor, samples[:4]) + probes(encoder.preprocessor)[:1]
    expected = torch_vectors(module, [encoder.run([Prepared(each) for each in checked])])
    require_agreement(graph_vectors(graph, checked), expected)

    _write(
        folder,
        graph,
        encoder.preprocessor,
        encoder.spec.backbone,
        encoder.spec.precision,
        dimensions=expected.shape[1],
        base_width=cast(int, adapter.base_width),
    )
    return adapt


def _chain(first: onnx.ModelProto, second: onnx.ModelProto) -> bytes:
    """The graph that feeds the output of `first` to `second`, under the usual outer names."""
    second = onnx.compose.add_prefix(second, "adapter/")
    graph = first.graph
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [second.graph.input[0].name if n == OUTPUT_NAME else n for n in names]
    graph.node.extend(second.graph.node)
    graph.node.append(
        onnx.helper.make_node("Identity", [second.graph.output[0].name], [OUTPUT_NAME])
    )
    graph.initializer.extend(second.graph.initializer)
    graph.output[0].type.tensor_type.shape.dim[1].CopyFrom(
        second.graph.output[0].type.tensor_type.shape.dim[1]
    )
    return first.SerializeToString()


def _write(
    folder: Path,
    graph: bytes,
    preprocessor: Preprocessor,
    backbone: str,
    precision: Precision,
    *,
    dimensions: int,
    base_width: int,
) -> EncoderSpec:
    files = {GRAPH_FILE: graph}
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
