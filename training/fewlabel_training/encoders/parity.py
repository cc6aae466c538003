"""The checks that stand between an exported graph and the disk."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnx
import torch
from torch import nn

from fewlabel_models.errors import FewlabelError, InvalidInput, TooLarge
from fewlabel_models.inputs import Input
from fewlabel_models.preprocessing import INPUT_NAME, ImageSpec, Preprocessor, VectorSpec
from fewlabel_models.sessions import open_session

TOLERANCE = 1e-3
"""The greatest distance allowed between a float32 graph's unit vector and torch's."""

MEAN_NOISE_LIMIT = 0.05
WORST_NOISE_LIMIT = 0.25


def probes(preprocessor: Preprocessor) -> list[np.ndarray]:
    """Made-up tensors: one to trace with, then others, for texts the shortest and the longest."""
    spec = preprocessor.spec
    rng = np.random.default_rng(0)
    if isinstance(spec, ImageSpec):
        shape = (2, 1, spec.channels, spec.height, spec.width)
        return list(spec.normalize(rng.integers(256, size=shape)))
    if isinstance(spec, VectorSpec):
        return list(rng.standard_normal((2, 1, spec.dimensions), dtype=np.float32))
    tokenizer = preprocessor.tokenizer
    assert tokenizer is not None
    ids = rng.integers(tokenizer.get_vocab_size(with_added_tokens=False), size=(1, spec.max_tokens))
    marked = tokenizer.encode("a")
    for end in (0, -1):
        if len(marked) and marked.special_tokens_mask[end]:
            ids[0, end] = marked.ids[end]
    shortest = 1 + (len(tokenizer.encode(spec.prefix)) if spec.prefix else 0)
    return [ids[:, : shortest + 6], ids[:, :shortest], ids]


def range_probes(preprocessor: Preprocessor) -> list[np.ndarray]:
    """Made-up texts of many lengths. The largest activations belong to the model, not to a pool."""
    longest = probes(preprocessor)[-1][0]
    rng = np.random.default_rng(0)
    lengths = [length for length in (0, 1, 2, 4, 8, 16, 32, 64) for _ in range(2)]
    middles = (rng.permutation(longest[1:-1])[:length] for length in lengths)
    return [np.r_[longest[0], middle, longest[-1]][None] for middle in middles] + [longest[None]]


def usable(preprocessor: Preprocessor, samples: Sequence[Input]) -> list[np.ndarray]:
    """The tensor of each sample that has one. Bad items are reported by the pass over the pool."""
    tensors = []
    for sample in samples:
        with suppress(InvalidInput, TooLarge):
            tensors.append(preprocessor(sample).tensor)
    return tensors


def torch_vectors(module: nn.Module, tensors: Sequence[np.ndarray]) -> np.ndarray:
    with torch.no_grad():
        return np.concatenate([module(torch.tensor(each)).numpy() for each in tensors])


def graph_vectors(model: onnx.ModelProto, tensors: Sequence[np.ndarray]) -> np.ndarray:
    session = open_session(model.SerializeToString())
    return np.concatenate([session.run(None, {INPUT_NAME: each})[0] for each in tensors])


def values_inside(
    model: onnx.ModelProto, names: list[str], tensors: Sequence[np.ndarray]
) -> list[list[np.ndarray]]:
    """For each of `tensors`, the values that the graph computes under `names`."""
    if not names:
        return [[] for _ in tensors]
    inner = [name for name in names if name != model.graph.output[0].name]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    graph = model.SerializeToString()
    del model.graph.output[1:]
    session = open_session(graph)
    return [session.run(names, {INPUT_NAME: each}) for each in tensors]


def require_agreement(
    model: onnx.ModelProto, tensors: Sequence[np.ndarray], expected: np.ndarray
) -> None:
    distance = np.linalg.norm(graph_vectors(model, tensors) - expected, axis=1).max()
    if not distance <= TOLERANCE:
        raise FewlabelError(
            f"The graph differs from torch by {distance:.2g}, and the limit is {TOLERANCE}."
        )


def rounding_noise(rounded: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Each row's squared error, as a share of the variance among the `exact` rows. Less is better.

    A plain cosine would flatter a pool whose items all lie close together, where a small error
    already swamps the differences that a classifier needs.
    """
    variance = max(float(exact.var(axis=0, ddof=1).sum()), 1e-12)
    return np.square(rounded - exact).sum(axis=1) / variance


def is_faithful(rounded: np.ndarray, exact: np.ndarray) -> bool:
    noise = rounding_noise(rounded, exact)
    return bool(noise.mean() <= MEAN_NOISE_LIMIT and noise.max() <= WORST_NOISE_LIMIT)
