"""Evening out activations before int8, after SmoothQuant (Xiao et al., 2022).

A few channels of a transformer run far larger than the rest and take up the whole int8 range.
Dividing each channel by a factor, and multiplying its weights by the same, changes no result and
shares the range between the two. Unlike in the paper, the factors come from made-up inputs and
ignore the weights: the large channels belong to the model, so the graph need not depend on a pool.
"""

import numpy as np
import onnx
from onnx import helper

from fewlabel_training.export.parity import values_inside
from fewlabel_training.export.wiring import Wiring


def smooth_activations(model: onnx.ModelProto, probes: list[np.ndarray]) -> None:
    """Rewrite a float32 graph in place, at the cost of one multiplication per linear input."""
    wiring = Wiring(model)
    names = wiring.linear_inputs()
    reached = zip(*values_inside(model, names, probes), strict=True)
    factors = dict(zip(names, map(_factors, reached), strict=True))
    nodes = []
    for node in wiring.nodes:
        if wiring.is_linear(node):
            source, weights = node.input
            smoothed = f"{source}/smoothed"
            if source in names:  # Queries, keys and values share one input.
                names.remove(source)
                inverse = wiring.add_constant(f"{source}/inverse", 1 / factors[source])
                nodes.append(helper.make_node("Mul", [source, inverse], [smoothed]))
            scaled = wiring.value(weights) * factors[source][:, None]
            node.input[:] = [smoothed, wiring.add_constant(f"{node.output[0]}/scaled", scaled)]
        nodes.append(node)
    wiring.commit(nodes)


def _factors(activations: tuple[np.ndarray, ...]) -> np.ndarray:
    """The root of how far each channel's peak exceeds the median one, (channels,).

    Rounded to steps of 2^(1/4), so that the last bits of another CPU seldom change the graph.
    """
    peaks = np.abs(np.vstack([each.reshape(-1, each.shape[-1]) for each in activations])).max(0)
    typical = np.median(peaks) or peaks.max() or 1
    excess = np.maximum(peaks / typical, 1)
    return np.exp2(np.round(2 * np.log2(excess)) / 4).astype(np.float32)
