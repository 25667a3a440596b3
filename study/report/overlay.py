"""Lays a saliency map over its image."""

import numpy as np
from matplotlib import colormaps
from PIL import Image

_OPACITY = 0.6
_SMALLEST = 224


def overlay(pixels: np.ndarray, saliency: np.ndarray) -> Image.Image:
    """`pixels` are (channels, size, size) uint8. A `saliency` of 0 leaves them as they are, and 1 is yellow."""
    size = (max(pixels.shape[-1], _SMALLEST),) * 2
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).convert("RGB").resize(size)
    heat = np.asarray(Image.fromarray(saliency.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    colours = Image.fromarray(colormaps["autumn"](heat, bytes=True)).convert("RGB")
    return Image.composite(colours, image, Image.fromarray((heat * _OPACITY * 255).astype(np.uint8)))
