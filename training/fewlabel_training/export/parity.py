"""The checks that stand between an exported graph and the disk."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import onnx

from fewlabel_models.errors import FewlabelError, InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.modalities.preprocessing import INPUT_NAME, Preprocessor
from fewlabel_models.runtime.sessions import open_session

if TYPE_CHECKING:
    from torch import nn

TOLERANCE = 1e-3
"""The greatest distance allowed between a float32 graph's unit vector and torch's."""

MEAN_NOISE_LIMIT = 0.05
WORST_NOISE_LIMIT = 0.25


def usable(preprocessor: Preprocessor, samples: Sequence[Input]) -> list[np.ndarray]:
    """The tensor of each sample that has one. Bad items are reported by the pass over the pool."""
    tensors = []
    for sample in samples:
        with suppress(InvalidInput, TooLarge):
            tensors.append(preprocessor(sample).tensor)
    return tensors


def torch_vectors(module: "nn.Module", tensors: Sequence[np.ndarray]) -> np.ndarray:
    import torch  # The other checks run without it.

    with torch.no_grad():
        return np.concatenate([module(torch.tensor(each)).numpy() for each in tensors])


def graph_vectors(model: onnx.ModelProto | bytes, tensors: Sequence[np.ndarray]) -> np.ndarray:
    session = open_session(model if isinstance(model, bytes) else model.SerializeToString())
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
