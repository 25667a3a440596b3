"""Losses that several methods share. All take logits and compute in float32."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

GANLoss = Literal["ce", "ls", "wasserstein"]


def class_losses(logits: Tensor, labels: Tensor, smoothing: float = 0.0, weights: Tensor | None = None) -> Tensor:
    """Cross-entropy of each image; for multi-label targets, the mean binary cross-entropy of its labels.

    `weights` has a value per class: the weight of its images or, for multi-label targets, of its positive labels.
    """
    if labels.ndim == 2:
        targets = labels * (1 - smoothing) + smoothing / 2 if smoothing else labels
        losses = F.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")
        return (losses if weights is None else losses * torch.where(labels > 0, weights, 1)).mean(1)
    losses = F.cross_entropy(logits.float(), labels, reduction="none", label_smoothing=smoothing)
    return losses if weights is None else losses * weights[labels]


def balancing_weights(labels: Tensor, classes: int) -> Tensor:
    """The `weights` under which every class counts alike, or each finding's positives as much as its negatives."""
    if labels.ndim == 2:
        positives = labels.sum(0)
        return (len(labels) - positives).clamp_min(1) / positives.clamp_min(1)
    counts = labels.bincount(minlength=classes)
    return len(labels) / (counts.clamp_min(1) * counts.count_nonzero())


def focal_losses(logits: Tensor, labels: Tensor, gamma: float, alpha: float, positive: int | None) -> Tensor:
    """−α_t (1 − p)^γ log p of each image's true class.

    α_t is `alpha` on the positive class and 1 − `alpha` on the others; with no positive class it is 1.
    """
    entropy = class_losses(logits, labels)
    # The floor keeps the gradient finite at p = 1 when γ < 1.
    losses = (-torch.expm1(-entropy)).clamp_min(1e-12) ** gamma * entropy
    return losses if positive is None else losses * torch.where(labels == positive, alpha, 1 - alpha)


def source_loss(logits: Tensor, real: bool, kind: GANLoss = "ce") -> Tensor:
    """How far a discriminator's outputs are from one answer for them all.

    `ce` is binary cross-entropy, `ls` the squared distance from 1 or 0, and `wasserstein` the signed mean.
    """
    logits = logits.float()
    if kind == "ls":
        return (logits - float(real)).square().mean()
    wrongness = -logits if real else logits
    return (F.softplus(wrongness) if kind == "ce" else wrongness).mean()


def separation_loss(real: Tensor, fake: Tensor, kind: GANLoss = "ce") -> Tensor:
    """A discriminator's loss, from its outputs on real and on made images."""
    return (source_loss(real, True, kind) + source_loss(fake, False, kind)) / 2


def ssim_loss(first: Tensor, second: Tensor, constant: float = 1e-6) -> Tensor:
    """(1 − SSIM) / 2 from whole-image moments, averaged over images in [-1, 1] mapped to [0, 1]."""
    x, y = ((images.float().flatten(1) + 1) / 2 for images in (first, second))
    mean_x, mean_y = x.mean(1), y.mean(1)
    x, y = x - mean_x[:, None], y - mean_y[:, None]
    luminance = (2 * mean_x * mean_y + constant) / (mean_x**2 + mean_y**2 + constant)
    structure = (2 * (x * y).mean(1) + constant) / ((x * x + y * y).mean(1) + constant)
    return (1 - (luminance * structure).mean()) / 2
