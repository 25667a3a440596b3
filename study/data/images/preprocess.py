"""From a decoded image to the pixels of a view. Training and prediction both come through here."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from study.data.images.decode import Source, read_raster
from study.data.images.raster import Raster, as_bytes, as_float
from trainables.view import WINDOWS, View

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_AIR = -500


def view_image(source: str | Path | Source, view: View, channels: int | None = None) -> np.ndarray:
    """(channels, size, size) uint8, as training saw it. Give a model's `channels`, or the view and file decide."""
    if channels == 1:
        view = replace(view.view(), color="grey")
    (pixels,) = render(read_raster(source), [view])
    return pixels.repeat(3, axis=0) if channels == 3 and len(pixels) == 1 else pixels


def render(raster: Raster, views: Iterable[View]) -> list[np.ndarray]:
    """(1 or 3, size, size) uint8 for each view. Views that differ only in geometry share the costly steps."""
    prepared: dict[tuple, list[Image.Image]] = {}
    rendered = []
    for view in views:
        steps = (view.window, view.color == "grey", view.filter, view.lung_extraction)
        if steps not in prepared:
            prepared[steps] = [Image.fromarray(plane) for plane in _planes(raster, view)]
        pixels = np.stack([_squared(plane, view) for plane in prepared[steps]])
        rendered.append(pixels.repeat(3, axis=0) if view.color == "rgb" and len(pixels) == 1 else pixels)
    return rendered


def grey(levels: np.ndarray) -> np.ndarray:
    if levels.ndim == 2:
        return levels
    return np.asarray(Image.fromarray(levels).convert("L")) if levels.dtype == np.uint8 else levels @ _LUMA


def _planes(raster: Raster, view: View) -> list[np.ndarray]:
    levels = raster.show(view.window_range())
    planes = [grey(levels)] if view.color == "grey" or levels.ndim == 2 else list(np.moveaxis(levels, 2, 0))
    if view.filter == "none" and not view.lung_extraction:
        return planes

    from study.data.images.lungs import lung_mask, wiener

    def filtered(plane: np.ndarray) -> np.ndarray:
        return wiener(as_float(plane)).clip(0, 1) if view.filter == "wiener" else as_float(plane)

    planes = [filtered(plane) for plane in planes]
    if not view.lung_extraction:
        return planes
    # A soft-tissue window shows fat as dark as air, so Hounsfield units are always thresholded in the lung window.
    rewindow = view.window_range() != WINDOWS["lung"] and (raster.values < _AIR).any()
    mask = lung_mask(filtered(grey(raster.show(WINDOWS["lung"]))) if rewindow else np.mean(planes, axis=0))
    return [plane * mask for plane in planes]


def _squared(plane: Image.Image, view: View) -> np.ndarray:
    size = view.image_size
    width, height = (side * (1 - 2 * view.border) for side in plane.size)
    if view.resize == "crop":
        width = height = min(width, height)
    left, top = (plane.width - width) / 2, (plane.height - height) / 2
    across = down = size
    if view.resize == "pad":
        across, down = (max(round(size * side / max(width, height)), 1) for side in (width, height))
    box = left, top, plane.width - left, plane.height - top
    # Averaging whole blocks first is several times quicker on large images, and looks the same.
    resized = as_bytes(np.asarray(plane.resize((across, down), Image.Resampling.BILINEAR, box, reducing_gap=2)))
    if (across, down) == (size, size):
        return resized
    return np.pad(resized, [((size - side) // 2, (size - side + 1) // 2) for side in (down, across)])
