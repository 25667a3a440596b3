"""Intensity and texture features of whole images, with nothing learned."""

import torch
from torch import Tensor

_LEVELS = 16
_OFFSETS = [(rows * reach, columns * reach) for reach in (1, 3) for rows, columns in ((0, 1), (1, 0), (1, 1), (1, -1))]


def describe(images: Tensor) -> Tensor:
    """For images in [-1, 1], taken as grey: 4 moments, a 16-bin histogram, and 5 measures at each of 8 offsets."""
    grey = (images.double().mean(1) + 1) / 2
    levels = (grey * _LEVELS + 1e-4).long().clamp(0, _LEVELS - 1)  # White is on a bin's edge; rounding must not decide.
    pixels = grey.flatten(1)
    mean, spread = pixels.mean(1), pixels.std(1, correction=0)
    standard = (pixels - mean[:, None]) / spread[:, None].clamp_min(1e-6)
    moments = torch.stack([mean, spread, (standard**3).mean(1), (standard**4).mean(1)], 1)
    textures = (haralick(cooccurrence(levels, *offset)) for offset in _OFFSETS)
    return torch.cat([moments, _shares(levels, _LEVELS), *textures], 1).float()


def cooccurrence(levels: Tensor, rows: int, columns: int) -> Tensor:
    """How often each pair of grey levels lies `rows` down and `columns` across: symmetric, and summing to 1."""
    if columns < 0:
        levels, columns = levels.flip(2), -columns
    side = levels.shape[-1]
    pairs = levels[:, : side - rows, : side - columns] * _LEVELS + levels[:, rows:, columns:]
    shares = _shares(pairs, _LEVELS**2).view(-1, _LEVELS, _LEVELS)
    return (shares + shares.mT) / 2


def haralick(shares: Tensor) -> Tensor:
    """Contrast, homogeneity, energy, entropy and correlation of each co-occurrence matrix."""
    level = torch.arange(_LEVELS, device=shares.device, dtype=shares.dtype)
    gap = (level[:, None] - level) ** 2
    contrast, homogeneity = (shares * gap).sum((1, 2)), (shares / (1 + gap)).sum((1, 2))
    energy, entropy = shares.square().sum((1, 2)).sqrt(), torch.special.entr(shares).sum((1, 2))
    variance = shares.sum(2) @ level**2 - (shares.sum(2) @ level) ** 2
    return torch.stack([contrast, homogeneity, energy, entropy, 1 - contrast / (2 * variance).clamp_min(1e-12)], 1)


def _shares(values: Tensor, kinds: int) -> Tensor:
    values = values.flatten(1)
    counts = values.new_zeros(len(values), kinds).scatter_add_(1, values, torch.ones_like(values))
    return counts.double() / values.shape[1]
