"""The fine detail of a picture, which tells a copy from another image of the same anatomy.

All chest X-rays share their coarse layout, and all fundus photographs a bright disc on black. So the plain ground is
left out, the rest is band-passed, and faint texture is raised until it counts as much as an outline.
"""

import cv2
import numpy as np

NEIGHBOURS = np.ones((3, 3), np.uint8)

_GROUND_LEVELS = 6
_LEAST_FIELD = 0.1
_FINE, _COARSE, _SURROUNDINGS = 1.0, 2.0, 3.0
# Detail that is fainter than this many grey levels is rounding, and is not raised.
_FAINTEST = 0.3


def field_of(picture: np.ndarray) -> np.ndarray:
    """1 where the picture shows something, and 0 on and beside a black or white ground that reaches its border."""
    extreme = ((picture < _GROUND_LEVELS) | (picture > 255 - _GROUND_LEVELS)).view(np.uint8)
    framed = cv2.copyMakeBorder(extreme, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(framed, None, (0, 0), 2)
    field = cv2.erode((framed != 2).view(np.uint8), np.ones((5, 5), np.uint8))[1:-1, 1:-1]
    if cv2.countNonZero(field) < _LEAST_FIELD * field.size:  # A line drawing or a mask is nothing but its outline.
        return np.ones_like(picture)
    return field.astype(np.float32)


def detail_of(picture: np.ndarray, field: np.ndarray | None = None) -> np.ndarray:
    """Of about unit strength everywhere in the field, and 0 outside it. By default the field is the whole picture."""
    band = _mean(picture, field, _FINE) - _mean(picture, field, _COARSE)
    return band / np.sqrt(_mean(band * band, field, _SURROUNDINGS) + _FAINTEST**2)


def sketch_of(picture: np.ndarray) -> np.ndarray:
    """The detail at half the size and of length 1, so that the product of two sketches is their correlation."""
    sketch = cv2.resize(detail_of(picture, field_of(picture)), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return sketch / (np.linalg.norm(sketch) + 1e-6)


def blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(picture, (side, side), sigma)


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.vdot(one, other) / np.sqrt(np.vdot(one, one) * np.vdot(other, other) + 1e-6))


def agreement(one: np.ndarray, other: np.ndarray, field: np.ndarray) -> float:
    """A correlation of two details, in which every place and every direction counts alike. Equal ones give 1.

    Any rib or rim can be laid over another, so what varies along an edge must count as much as the edge itself. The
    gradient of the difference is therefore measured against the local structure tensor of both pictures.
    """
    inside = cv2.erode(field, NEIGHBOURS)
    apart = _structure(one - other, inside)
    xx, yy, xy = _structure(one + other, inside) + apart + np.array([1e-3, 1e-3, 0], np.float32)[:, None, None]
    share = (yy * apart[0] + xx * apart[1] - 2 * xy * apart[2]) / (xx * yy - xy * xy)
    return float(1 - np.vdot(share, inside) / inside.sum()) if inside.any() else 0.0


def _structure(detail: np.ndarray, inside: np.ndarray) -> np.ndarray:
    x, y = (cv2.Sobel(detail, -1, *order, ksize=1) * inside for order in ((1, 0), (0, 1)))
    return np.array([blur(product, _SURROUNDINGS) for product in (x * x, y * y, x * y)])


def _mean(values: np.ndarray, field: np.ndarray | None, sigma: float) -> np.ndarray:
    """The local mean over the field alone, so that the field's edge leaves no trace."""
    if field is None:
        return blur(values, sigma)
    return blur(values * field, sigma) * field / (blur(field, sigma) + 1e-4)
