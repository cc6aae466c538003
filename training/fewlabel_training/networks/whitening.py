"""Mean, standard, PCA and ZCA whitening: estimated once on unlabeled data, then frozen."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.errors import InvalidInput
from fewlabel_training.loop.randomness import Randomness

RIDGE = 0.01
"""Times the mean eigenvalue, added to each one so that noise is not blown up."""

FILTER_RIDGE = 1.0
"""For learning filters. Most axes are fine grain, and filters that follow them classify worse."""

_PCA_VARIANCE = 0.99
_MAX_COLUMNS = 4096
_TAIL = 0.001
_RANGE_IN_DEVIATIONS = 7
_CLIP = 8.0


class Whitening(nn.Module):
    """(rows - mean) @ matrix, fitted to `sample` (items, columns).

    PCA turns to the principal axes that hold 99% of the variance and scales each to variance
    one. ZCA scales every axis and turns back, so that each output stays near its own column.
    """

    mean: Tensor
    matrix: Tensor

    def __init__(self, sample: Tensor, method: WhiteningName, ridge: float = RIDGE) -> None:
        super().__init__()
        columns = sample.shape[1]
        if columns > _MAX_COLUMNS:
            raise InvalidInput(
                f"Whitening by '{method}' takes at most {_MAX_COLUMNS} columns, and there are "
                f"{columns}. Choose the whitening 'standard'."
            )
        sample = sample.double()
        mean = sample.mean(dim=0) * (method != "none")
        covariance = (sample - mean).T @ (sample - mean) / len(sample)
        ridge = ridge * float(covariance.trace()) / columns + 1e-12
        if method in ("pca", "zca"):
            variances, axes = (each.flip(-1) for each in torch.linalg.eigh(covariance))
            matrix = axes * (variances.clamp(min=0) + ridge).rsqrt()
            needed = 1 + int((variances.cumsum(0) < _PCA_VARIANCE * variances.sum()).sum())
            matrix = matrix @ axes.T if method == "zca" else matrix[:, :needed]
        elif method == "standard":
            matrix = (covariance.diagonal() + ridge).rsqrt().diag()
        else:
            matrix = torch.eye(columns)
        self.register_buffer("mean", mean.float())
        self.register_buffer("matrix", matrix.float().contiguous())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) @ self.matrix


class Standardize(nn.Module):
    """Brings columns of any units to mean zero and about unit variance, fitted to `sample`.

    Outliers are left out of the estimates and clipped, so one stray reading cannot flatten a
    column or swamp a row. A column that is nearly always the same is scaled by its range, since
    its tiny deviation would make every exception enormous.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        ordered = sample.sort(dim=0).values
        tail = max(1, int(_TAIL * len(sample))) if len(sample) >= 100 else 0
        low, high = ordered[tail], ordered[-1 - tail]
        trimmed = sample.clamp(low, high).double()
        span = torch.where(high > low, high - low, ordered[-1] - ordered[0])
        scale = trimmed.std(dim=0, correction=0).maximum(span / _RANGE_IN_DEVIATIONS).float()
        self.register_buffer("mean", trimmed.mean(dim=0).float())
        # A column that has not varied yet has only its own size to go by.
        self.register_buffer("scale", 1 / scale.where(scale > 1e-30, self.mean.abs().clamp(min=1)))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * self.scale).clamp(-_CLIP, _CLIP)


class Centre(nn.Module):
    """Subtracts the mean of `sample`."""

    mean: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", sample.double().mean(dim=0).float())

    def forward(self, rows: Tensor) -> Tensor:
        return rows - self.mean


def whiten_vectors(sample: Tensor, method: WhiteningName, ridge: float = RIDGE) -> nn.Module:
    """PCA and ZCA standardise first, or the column with the smallest unit would own every axis."""
    if method == "none":
        return nn.Identity()
    if method == "mean":
        return Centre(sample)
    standardize = Standardize(sample)
    if method == "standard":
        return standardize
    return nn.Sequential(standardize, Whitening(standardize(sample), method, ridge))


def random_patches(images: Tensor, size: int, per_image: int, random: Randomness) -> Tensor:
    """(images * per_image, channels * size * size), in the order of a convolution's weights."""
    windows = images.unfold(2, size, 1).unfold(3, size, 1)
    owners = torch.arange(len(images), device=images.device).repeat(per_image)
    top, left = (random.integers(owners.shape, windows.shape[axis]) for axis in (2, 3))
    return windows[owners, :, top, left].flatten(1)


class PatchFilters(nn.Module):
    """A convolution whose learned filters see whitened patches, at the cost of a plain one."""

    def __init__(
        self,
        sample: Tensor,
        method: WhiteningName,
        *,
        size: int,
        filters: int,
        stride: int = 1,
        padding: int = 0,
    ) -> None:
        super().__init__()
        self.size, self.stride, self.padding = size, stride, padding
        patches = random_patches(sample, size, -(-20_000 // len(sample)), Randomness(0))
        self.whitening = Whitening(patches, method, FILTER_RIDGE)
        self.linear = nn.Linear(self.whitening.matrix.shape[1], filters, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        weights = self.linear.weight @ self.whitening.matrix.T
        kernels = weights.view(len(weights), -1, self.size, self.size)
        bias = -(weights * self.whitening.mean).sum(dim=1)
        return functional.conv2d(images, kernels, bias, self.stride, self.padding)
