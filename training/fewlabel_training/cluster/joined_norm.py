"""Batch normalisation over the rows of several ranks. Torch's `SyncBatchNorm` needs a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Total = Callable[[Tensor], Tensor]
"""Sums a tensor over the ranks."""


@contextmanager
def joined_norms(model: nn.Module, total: Total) -> Iterator[None]:
    """For training. The layers themselves stay, so checkpoints and exports are unaffected."""
    norms = [each for each in model.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        vars(norm)["forward"] = partial(_normalize, norm, total)
    try:
        yield
    finally:
        for norm in norms:
            del vars(norm)["forward"]


def _normalize(norm: Any, total: Total, batch: Tensor) -> Tensor:
    exact = batch.to(norm.weight.dtype)
    return _JoinedNorm.apply(exact, norm.weight, norm.bias, norm, total).to(batch.dtype)


class _JoinedNorm(torch.autograd.Function):
    """Torch's kernels for fixed statistics, plus the gradient that flows through the statistics.

    With x̂ the normalised input and g the output's gradient, that part is
    −weight / deviation · (mean(g) + x̂ · mean(g · x̂)), with means over all ranks.
    """

    @staticmethod
    def forward(
        context: Any, batch: Tensor, weight: Tensor, bias: Tensor, norm: Any, total: Total
    ) -> Tensor:
        mean, variance = map(Tensor.double, torch.batch_norm_update_stats(batch, None, None, 0))
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
        count, first, second = total(moments * (batch.numel() // len(mean)))
        variance = (second / count - (first / count).square()).clamp(min=0)
        count, mean, variance = (each.to(batch.dtype) for each in (count, first / count, variance))
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
        context.save_for_backward(batch, weight, mean, variance, count)
        context.epsilon, context.total = norm.eps, total
        return functional.batch_norm(batch, mean, variance, weight, bias, eps=norm.eps)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        batch, weight, mean, variance, count = context.saved_tensors
        inverse = (variance + context.epsilon).rsqrt()
        of_batch, of_weight, of_bias = torch.ops.aten.native_batch_norm_backward(
            gradient,
            batch,
            weight,
            mean,
            variance,
            mean,
            inverse,
            train=False,
            eps=context.epsilon,
            output_mask=[True] * 3,
        )
        along, level = -weight * inverse * context.total(torch.stack([of_weight, of_bias])) / count
        of_batch += functional.batch_norm(batch, mean, variance, along, level, eps=context.epsilon)
        return of_batch, of_weight, of_bias, None, None
