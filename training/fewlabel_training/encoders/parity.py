"""The checks that stand between an exported graph and the disk."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import nn

from fewlabel_models.errors import FewlabelError, InvalidInput, TooLarge
from fewlabel_models.inputs import Input
from fewlabel_models.preprocessing import INPUT_NAME, ImageSpec, Preprocessor, TextSpec
from fewlabel_models.sessions import open_session

TOLERANCE = 1e-3
"""The greatest distance allowed between a graph's unit vector and torch's."""


def probes(preprocessor: Preprocessor) -> list[np.ndarray]:
    """Made-up tensors: one to trace with, then others at the ends of what may be sent."""
    spec = preprocessor.spec
    rng = np.random.default_rng(0)
    if isinstance(spec, TextSpec):
        longest = preprocessor("a 1 " * spec.max_tokens).tensor
        return [longest[:, -7:], longest[:, -1:], longest]
    if isinstance(spec, ImageSpec):
        shape = (2, 1, spec.channels, spec.height, spec.width)
        return list(spec.normalize(rng.integers(256, size=shape)))
    return list(rng.standard_normal((2, 1, spec.dimensions), dtype=np.float32))


def usable(preprocessor: Preprocessor, samples: Sequence[Input]) -> list[np.ndarray]:
    """The tensor of each sample that has one. Bad items are reported by the pass over the pool."""
    tensors = []
    for sample in samples:
        with suppress(InvalidInput, TooLarge):
            tensors.append(preprocessor(sample).tensor)
    return tensors


def torch_vectors(module: nn.Module, tensors: Sequence[np.ndarray]) -> np.ndarray:
    with torch.no_grad():
        return np.concatenate([module(torch.from_numpy(each)).numpy() for each in tensors])


def graph_vectors(graph: bytes, tensors: Sequence[np.ndarray]) -> np.ndarray:
    try:
        session = open_session(graph)
        return np.concatenate([session.run(None, {INPUT_NAME: each})[0] for each in tensors])
    except Exception as error:  # onnxruntime raises nothing narrower.
        raise _refusal(f"does not run ({error})") from error


def require_agreement(exported: np.ndarray, expected: np.ndarray) -> None:
    distance = np.linalg.norm(exported - expected, axis=1).max(initial=0)
    if not distance <= TOLERANCE:
        raise _refusal(f"differs from torch by {distance:.2g}, and the limit is {TOLERANCE}")


def _refusal(fault: str) -> FewlabelError:
    return FewlabelError(
        f"The exported encoder {fault}, so it was not saved. Choose another --backbone."
    )
