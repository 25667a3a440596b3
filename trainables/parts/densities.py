"""The density of the values in each feature vector, and the distances between two densities."""

import math

import numpy as np
import torch
from torch import Tensor

DISTANCES = ("euclidean", "kl", "correlation", "js")
KDE_POINTS = 512
HISTOGRAM_BINS = 50
FLOOR = 1e-12

_BINS_A_POINT = 8
_BINS = 4 * KDE_POINTS * _BINS_A_POINT
_CHUNK = 32_768  # Values binned at once: few enough to stay in the cache.


def kde_grid(low: float, high: float, bandwidth: float) -> Tensor:
    return torch.linspace(low - 3 * bandwidth, high + 3 * bandwidth, KDE_POINTS, dtype=torch.float64)


def histogram_grid(low: float, high: float) -> Tensor:
    """The centres of equal bins from `low` to `high`."""
    return low + (torch.arange(HISTOGRAM_BINS, dtype=torch.float64) + 0.5) * max(high - low, 1e-6) / HISTOGRAM_BINS


def kde(values: Tensor, grid: Tensor, bandwidth: float) -> Tensor:
    """The Gaussian kernel density of each row of `values` at the points of a `kde_grid`, in float64.

    Each value is shared between its two nearest bins of a finer grid, and one FFT smooths the bins. That grid
    is four times as wide, so a value clamped to its edge is 9 bandwidths or more from every point.
    """
    step, margin = (grid[1] - grid[0]) / _BINS_A_POINT, _BINS * 3 // 8
    start, scale = (grid[0] - margin * step).float(), (1 / step).float()
    counts, passed_up = torch.zeros(2, len(values), _BINS, dtype=torch.float64, device=values.device)
    for part in values.split(_CHUNK, 1):
        position = (part.float() - start).mul_(scale).clamp_(0, _BINS - 2)
        lower = position.nan_to_num(0).long()
        counts.scatter_add_(1, lower, counts.new_ones(()).expand_as(lower))
        passed_up.scatter_add_(1, lower, position.frac_().double())
    mass = counts - passed_up + passed_up.roll(1, 1)

    frequencies = torch.fft.rfftfreq(_BINS, dtype=torch.float64, device=values.device) / step
    # A Gaussian's transform is a Gaussian. The bound keeps exp off its slow path for tiny results.
    kernel = (-2 * (math.pi * bandwidth * frequencies) ** 2).clamp_min_(-80).exp_() / (step * values.shape[1])
    smooth = torch.fft.irfft(torch.fft.rfft(mass) * kernel, _BINS)
    return smooth[:, margin : margin + KDE_POINTS * _BINS_A_POINT : _BINS_A_POINT]


def histogram(values: Tensor, grid: Tensor) -> Tensor:
    """The share of each row of `values` in each bin of a `histogram_grid`. The outer bins take what lies beyond."""
    position = ((values.double() - grid[0]) / (grid[1] - grid[0])).round_().clamp_(0, len(grid) - 1)
    ones = position * 0 + 1  # NaN stays NaN, so that a diverged encoder is noticed.
    counts = ones.new_zeros(len(values), len(grid)).scatter_add_(1, position.nan_to_num(0).long(), ones)
    return counts / values.shape[1]


def as_probabilities(densities: Tensor) -> Tensor:
    """Rows that sum to 1, and hold no zero for a logarithm to meet."""
    floored = densities.clamp_min(FLOOR)
    return (floored / floored.sum(1, keepdim=True)).clamp_min(FLOOR).float()


def distance(name: str, target: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """From `target` to each row of `densities`. `kl` is KL(target ‖ row), and `js` has no square root."""
    p, q = (x / x.sum(-1, keepdims=True) for x in (target.astype(np.float64), densities.astype(np.float64)))
    match name:
        case "euclidean":
            found = np.linalg.norm(p - q, axis=-1)
        case "kl":
            found = _kl(p, q)
        case "js":
            middle = (p + q) / 2
            found = (_kl(p, middle) + _kl(q, middle)) / 2
        case "correlation":
            p, q = p - p.mean(), q - q.mean(-1, keepdims=True)
            found = 1 - q @ p / np.maximum(np.linalg.norm(p) * np.linalg.norm(q, axis=-1), FLOOR)
    return np.maximum(found, 0)


def _kl(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (p * np.log(p / q)).sum(-1)
