"""Random changes to a whole batch at once, on its device, with one resampling for all the geometry."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.config import Training


def augments(config: Training) -> bool:
    changes = _resamples(config) or config.jitter or config.noise
    return bool(config.flip or config.vertical_flip or (changes and config.augment_probability))


def augment(images: Tensor, config: Training) -> Tensor:
    """Images in [0, 1], each changed on its own. Corners that a rotation uncovers are black.

    A flip has probability 0.5. Geometry, jitter and noise each have `augment_probability`.
    """
    if config.flip:
        images = torch.where(_uniform(images) < 0.5, images.flip(3), images)
    if config.vertical_flip:
        images = torch.where(_uniform(images) < 0.5, images.flip(2), images)
    if _resamples(config):
        images = _rotate_and_crop(images, config)
    if config.jitter:
        amount = config.jitter * _chosen(images, config)
        mean = images.mean((1, 2, 3), keepdim=True)
        contrast, brightness = (1 + amount * _signed(images) for _ in range(2))
        images = (((images - mean) * contrast + mean) * brightness).clamp(0, 1)
    if config.noise:
        images = (images + config.noise * _chosen(images, config) * torch.randn_like(images)).clamp(0, 1)
    return images


def _resamples(config: Training) -> bool:
    return config.rotation > 0 or config.crop < 1


def _uniform(images: Tensor) -> Tensor:
    return torch.rand(len(images), 1, 1, 1, device=images.device)


def _signed(images: Tensor) -> Tensor:
    return torch.empty(len(images), 1, 1, 1, device=images.device).uniform_(-1, 1)


def _chosen(images: Tensor, config: Training) -> Tensor | float:
    return 1.0 if config.augment_probability == 1 else _uniform(images) < config.augment_probability


def _rotate_and_crop(images: Tensor, config: Training) -> Tensor:
    chosen = _chosen(images, config)
    angle = _signed(images) * (math.radians(config.rotation) * chosen)
    size = images.shape[-1]
    centres = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=images.device)
    x, y = centres.view(1, 1, -1, 1), centres.view(1, -1, 1, 1)
    if config.crop < 1:
        side = (1 - _uniform(images) * ((1 - config.crop) * chosen)).sqrt()  # `crop` is a share of the area
        x, y = (axis * side + _signed(images) * (1 - side) for axis in (x, y))
    cos, sin = angle.cos(), angle.sin()
    grid = torch.cat([cos * x - sin * y, sin * x + cos * y], dim=3)
    return F.grid_sample(images, grid, align_corners=False)
