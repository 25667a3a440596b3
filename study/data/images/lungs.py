"""The preprocessing of the AC-GAN paper on lung CT: a Wiener filter, and lung extraction by a 2-D Otsu threshold.

Images are H×W float32 in [0, 1].
"""

import numpy as np
from scipy import ndimage

_LEVELS = 64
_EIGHT = np.ones((3, 3), bool)
# Shares of the image's width.
_TABLE_THICKNESS = 0.012
_CLOSING_RADIUS = 0.05


def wiener(image: np.ndarray) -> np.ndarray:
    """3×3, with the mean local variance as the noise: `scipy.signal.wiener`, but defined on flat regions too."""
    values = image.astype(np.float64)
    mean = ndimage.uniform_filter(values, 3, mode="constant")
    variance = ndimage.uniform_filter(values**2, 3, mode="constant") - mean**2
    noise = max(variance.mean(), np.finfo(float).tiny)
    return (mean + (values - mean) * (1 - noise / np.maximum(variance, noise))).astype(np.float32)


def otsu_2d(grey: np.ndarray, local: np.ndarray) -> tuple[int, int]:
    """The grey level and local mean (s, t) with the most scatter between the quadrants ≤ (s, t) and > (s, t)."""
    share = np.bincount((grey * _LEVELS + local).ravel(), minlength=_LEVELS**2).reshape(_LEVELS, _LEVELS) / grey.size
    moments = np.stack([share, *(share * np.indices(share.shape))])
    dark = moments.cumsum(1).cumsum(2)
    total = dark[:, -1:, -1:]
    bright = total - dark[:, -1:] - dark[:, :, -1:] + dark
    scatter = sum(((q[1:] - q[0] * total[1:]) ** 2).sum(0) / np.maximum(q[0], 1e-9) for q in (dark, bright))
    return divmod(int(np.argmax(scatter)), _LEVELS)


def lung_mask(image: np.ndarray) -> np.ndarray:
    """True on the air inside the body, closed and filled so that vessels and nodules stay in."""
    grey, local = ((a * (_LEVELS - 1)).round().astype(np.intp) for a in (image, ndimage.uniform_filter(image, 3)))
    s, t = otsu_2d(grey, local)
    tissue = (grey > s) & (local > t)
    # The table is thin. Left joined to the body, it would enclose air of its own.
    solid = ndimage.grey_opening(tissue, max(round(_TABLE_THICKNESS * image.shape[1]), 1))
    mask = np.zeros_like(tissue)
    for body in _largest(solid, 1):
        for lung in _lungs(_filled(body) & ~tissue, body):
            mask |= _closed(lung, _CLOSING_RADIUS * image.shape[1])
    return mask


def _lungs(air: np.ndarray, body: np.ndarray) -> list[np.ndarray]:
    """The two largest parts. Lungs that touch are cut apart, or closing them would enclose the heart."""
    parts, columns = _largest(air, 2), np.flatnonzero(body.any(0))
    left, right = np.quantile(columns, [0.4, 0.6]).astype(int)
    if parts and parts[0][:, :left].any() and parts[0][:, right:].any() and left < right:
        on_left = np.arange(air.shape[1]) < left + parts[0][:, left:right].sum(0).argmin()
        return [parts[0] & on_left, parts[0] & ~on_left]
    return parts


def _largest(mask: np.ndarray, count: int) -> list[np.ndarray]:
    parts, _ = ndimage.label(mask, _EIGHT)
    return [parts == part + 1 for part in np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[:count]]


def _filled(mask: np.ndarray) -> np.ndarray:
    """One labelling of the background is several times quicker than `binary_fill_holes`."""
    background, _ = ndimage.label(~np.pad(mask, 1))
    return (background != background[0, 0])[1:-1, 1:-1]


def _closed(mask: np.ndarray, radius: float) -> np.ndarray:
    """Closed with a disc, through distances, whose cost does not grow with the radius; then filled."""
    box, margin = ndimage.find_objects(mask.view(np.uint8))[0], int(radius) + 2
    grown = ndimage.distance_transform_edt(~np.pad(mask[box], margin)) <= radius
    closed = np.zeros_like(mask)
    closed[box] = _filled(ndimage.distance_transform_edt(grown) > radius)[margin:-margin, margin:-margin]
    return closed
