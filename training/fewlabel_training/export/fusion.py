"""Transformers in fewer operations, with the same result.

Masks and position biases are dropped and tensor layouts are assumed, which is right for BERT, ViT
and their kin on one unpadded input. For any other model the check against torch fails, and the
plain graph is used.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from onnx import NodeProto, helper
from torch import nn

from fewlabel_models.runtime.onnx_graphs import ATTENTION, RUNTIME_DOMAIN
from fewlabel_training.export.tracing import trace_quickly
from fewlabel_training.export.wiring import Wiring

IMPLEMENTATION = "fewlabel_fused"
TOKEN_WISE = {"Add", "Mul", "Gelu", "LayerNormalization"}


def transformer_configs(module: nn.Module) -> list[Any]:
    configs = (getattr(each, "config", None) for each in module.modules())
    return [config for config in configs if hasattr(config, "_attn_implementation")]


def trace_fused(
    module: nn.Module, example: np.ndarray, free_axes: dict[int, str]
) -> onnx.ModelProto:
    """Export with each attention block as one operator, and no work that pooling discards."""
    with _fused_attention(transformer_configs(module)):
        model = trace_quickly(module, example, free_axes)
    _drop_head_reshapes(Wiring(model))
    if example.ndim == 4:  # Texts are packed instead, and then have many first tokens.
        _finish_first_token_only(Wiring(model))
    return model


class _Attention(torch.autograd.Function):
    """Unmasked attention over queries, keys and values of shape (batch, tokens, width)."""

    @staticmethod
    def forward(
        context: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        heads: int,
        scale: float,
    ) -> torch.Tensor:
        query, key, value = (
            each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value)
        )
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, scale=scale)
        return mixed.transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int, scale: float) -> Any:
        name = f"{RUNTIME_DOMAIN}::{ATTENTION}"
        return graph.op(name, query, key, value, num_heads_i=heads, scale_f=scale).setType(
            query.type()
        )


def _attend(
    module: nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """The attention interface of transformers, which passes (batch, heads, tokens, head width)."""
    heads, head_width = int(query.shape[1]), int(query.shape[3])
    shape = (query.shape[0], -1, heads * head_width)
    flat = (each.transpose(1, 2).reshape(shape) for each in (query, key, value))
    return _Attention.apply(*flat, heads, scaling or head_width**-0.5), None


@contextmanager
def _fused_attention(configs: list[Any]) -> Iterator[None]:
    from transformers import AttentionInterface  # Encoders trained from scratch never import it.

    AttentionInterface.register(IMPLEMENTATION, _attend)
    originals = [config._attn_implementation for config in configs]
    for config in configs:
        config._attn_implementation = IMPLEMENTATION
    try:
        yield
    finally:
        for config, original in zip(configs, originals, strict=True):
            config._attn_implementation = original


def fuse_normalisation(model: onnx.ModelProto) -> None:
    """Scaling rows to unit length as one operator, which also rounds alike in any batch."""
    wiring = Wiring(model)
    for node in wiring.nodes:
        if node.op_type != "Div" or not (spread := wiring.made_by(node.input[1], "Expand")):
            continue
        floor = wiring.made_by(spread.input[0], "Clip")
        norm = wiring.made_by(floor.input[0], "ReduceL2") if floor else None
        if norm and norm.input[0] == node.input[0]:
            axis = wiring.value(norm.input[1]).item()
            node.CopyFrom(
                helper.make_node("LpNormalization", node.input[:1], node.output, axis=axis)
            )
    wiring.commit(wiring.nodes)


def _drop_head_reshapes(wiring: Wiring) -> None:
    """The operator splits and joins heads itself, so the model's own reshapes do nothing."""
    for node in wiring.nodes:
        if node.op_type != ATTENTION:
            continue
        for place, name in enumerate(node.input):
            joined = wiring.made_by(name, "Reshape")
            if joined and (split := wiring.made_by(joined.input[0], "Reshape")):
                node.input[place] = split.input[0]
        match wiring.consumers[node.output[0]]:
            case [NodeProto(op_type="Reshape") as reshape]:
                node.output[0], reshape.output[0] = reshape.output[0], node.output[0]
    wiring.commit(wiring.nodes)


def _finish_first_token_only(wiring: Wiring) -> None:
    """If only the class token is pooled, drop the others right after the last attention."""
    tail: set[str] = set()  # Outputs of which only the first token is ever read.
    for node in reversed(wiring.nodes):
        readers = wiring.consumers[node.output[0]]
        narrow = [each.output[0] in tail or _takes_first_token(wiring, each) for each in readers]
        if narrow and all(narrow) and (node.op_type in TOKEN_WISE or wiring.is_linear(node)):
            tail.add(node.output[0])
    first = wiring.add_constant("first_token", np.zeros(1, dtype=np.int64))
    nodes = []
    for node in wiring.nodes:
        if node.output[0] in tail:
            for place, name in enumerate(node.input):
                if name not in tail and not wiring.is_constant(name):
                    node.input[place] = narrowed = f"{node.output[0]}/first_token_{place}"
                    nodes.append(helper.make_node("Gather", [name, first], [narrowed], axis=1))
        nodes.append(node)
    wiring.commit(nodes)


def _takes_first_token(wiring: Wiring, node: NodeProto) -> bool:
    return (
        node.op_type == "Gather"
        and [attribute.i for attribute in node.attribute] == [1]
        and wiring.is_constant(node.input[1])
        and wiring.value(node.input[1]).tolist() == 0
    )
