"""An encoder's graph on a GPU, through onnxruntime's CUDA provider."""

import logging
import sys
from contextlib import redirect_stdout

import numpy as np
import onnx
import onnxruntime

from fewlabel_models.modalities.preprocessing import INPUT_NAME, stacked
from fewlabel_models.runtime.gpu_graph import body_of, rewrite
from fewlabel_models.runtime.onnx_graphs import (
    ATTENTION,
    DYNAMIC_PRODUCT,
    FIXED_PRODUCT,
    batch_axis,
)
from fewlabel_models.runtime.sessions import open_session

PROVIDER = "CUDAExecutionProvider"

_WORTH_A_GPU = {ATTENTION, DYNAMIC_PRODUCT, FIXED_PRODUCT, "Conv", "Softmax"}
_LEAST_COSINE = 0.9  # Made-up inputs show more of int8's rounding than real ones do.


def is_installed() -> bool:
    return PROVIDER in onnxruntime.get_available_providers()


def open_on_gpu(
    graph: bytes, probes: list[np.ndarray], expected: np.ndarray
) -> onnxruntime.InferenceSession | None:
    """A session that gives the `expected` vectors for `probes`, in batches if it can.

    None if the graph is too light to gain, or fails on this machine.
    """
    model = onnx.load_from_string(graph)
    steps = [each for node in model.graph.node for each in (node, *body_of(node))]
    if _WORTH_A_GPU.isdisjoint(node.op_type for node in steps):
        return None
    # Only a packed graph knows padding. One for images may take batches that int8 ruled out.
    for together in (
        (True, False) if batch_axis(model).dim_param or probes[0].ndim == 4 else (False,)
    ):
        try:
            session = _open(graph, together)
            runs = [stacked(probes)] if together else probes
            vectors = np.vstack([session.run(None, {INPUT_NAME: each})[0] for each in runs])
            if (vectors * expected).sum(axis=1).min() >= _LEAST_COSINE:
                return session
            fault = "its vectors differ from the CPU's"
        except Exception as error:  # onnxruntime raises nothing narrower.
            fault = str(error)
    logging.getLogger("fewlabel").warning("The GPU is not used: %s", fault)
    return None


def _open(graph: bytes, together: bool) -> onnxruntime.InferenceSession:
    rewrite(model := onnx.load_from_string(graph))
    if together:
        batch_axis(model).dim_param = "batch"
    else:
        batch_axis(model).dim_value = 1
    with redirect_stdout(sys.stderr):  # onnxruntime prints what it cannot load.
        onnxruntime.preload_dlls()  # CUDA and cuDNN, if pip installed them.
        session = open_session(model.SerializeToString(), provider=PROVIDER)
    if PROVIDER not in session.get_providers():
        raise RuntimeError("no device was found")
    return session
