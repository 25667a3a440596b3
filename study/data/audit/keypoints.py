"""Spots in a picture, each described so that a turn, a mirror or an inversion leaves its description unchanged.

OpenCV's SIFT and ORB describe a mirrored or inverted spot differently, and would need four searches.
"""

import cv2
import numpy as np

from study.data.audit.detail import NEIGHBOURS, blur, detail_of
from study.data.images.signatures import PICTURE_SIDE, aspect_of, picture_of

# The picture's size at each level, and how many spots are kept there. A cropped copy matches at another level.
_LEVELS = ((80, 22), (64, 20), (51, 15), (41, 10), (33, 5))
COUNT = sum(count for _, count in _LEVELS)

# The detail is read on rings around a spot. Each ring keeps the harmonics that its length can hold.
_RADII, _HARMONICS, _ANGLES = np.array([2.0, 4.0, 6.0, 8.0]), np.array([2, 4, 5, 6]), 20
_RINGS = (_RADII[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).ravel().astype(np.complex64)
_RING, _ORDER = np.nonzero(np.arange(_HARMONICS.max() + 1) <= _HARMONICS[:, None])
_WAVES = np.exp(-2j * np.pi * np.outer(np.arange(_ANGLES), _ORDER) / _ANGLES) * np.sqrt(_RADII[_RING])
_FOURIER = (_WAVES * (np.arange(len(_RADII))[:, None, None] == _RING)).reshape(len(_RINGS), -1).astype(np.complex64)

# `place` is in the square picture. `mirrored` says that the description is that of the spot's mirror image.
KEYPOINT = np.dtype(
    [("place", np.float16, 2), ("mirrored", bool), ("description", np.int8, len(_ORDER) + (_ORDER > 0).sum())]
)


def keypoints_of(signature: np.ndarray) -> np.ndarray:
    """`COUNT` of `KEYPOINT`. A picture with fewer spots has zeros for the rest."""
    keypoints, rings = np.zeros(COUNT, KEYPOINT), np.zeros((COUNT, len(_RINGS)), np.float32)
    # Halfway between its own shape and a square, the picture is near both a crop of it and a copy stretched square.
    picture, stretch, start = picture_of(signature), aspect_of(signature) ** 0.25, 0
    for side, count in _LEVELS:
        size = round(side * stretch), round(side / stretch)
        places, around = _spots(detail_of(cv2.resize(picture, size)), count)
        keypoints["place"][start : start + len(places)] = (places + 0.5) * PICTURE_SIDE / size - 0.5
        rings[start : start + len(places)] = around
        start += len(places)
    keypoints["description"], keypoints["mirrored"] = _describe(rings)
    return keypoints


def _spots(detail: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The roundest bright or dark spots, and the rings around each, with the sign that makes the spot bright."""
    smooth = blur(detail, 0.8)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    roundness = xx * yy - xy * xy
    peaks = (roundness == cv2.dilate(roundness, NEIGHBOURS)) & (roundness > 0.1)
    y, x = np.nonzero(peaks[4:-4, 4:-4])
    best = np.argsort(-roundness[y + 4, x + 4])[:count]
    y, x = y[best] + 4, x[best] + 4
    if not len(best):
        return np.zeros((0, 2)), np.zeros((0, len(_RINGS)))
    centre = roundness[y, x]
    across = x + _vertex(roundness[y, x - 1], centre, roundness[y, x + 1])
    down = y + _vertex(roundness[y - 1, x], centre, roundness[y + 1, x])
    points = (across + 1j * down).astype(np.complex64)[:, None] + _RINGS
    around = cv2.remap(detail, points.view(np.float32).reshape(len(best), -1, 2), None, cv2.INTER_LINEAR)
    return np.stack([across, down], 1), around * -np.sign(xx[y, x])[:, None]


def _vertex(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where between pixels a parabola through three values is highest."""
    return (after - before) / (4 * peak - 2 * (before + after) + 1e-6)


def _describe(rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each spot is turned until its first harmonic is real, and mirrored until its second is positive."""
    harmonics = rings @ _FOURIER
    direction = np.angle(harmonics[..., (_ORDER == 1) & (_RING < 2)].sum(-1, keepdims=True))
    harmonics *= np.exp(-1j * direction * _ORDER.astype(np.float32))
    mirrored = harmonics[..., (_ORDER == 2) & (_RING < 2)].sum(-1).imag < 0
    odd = harmonics.imag[..., _ORDER > 0] * np.where(mirrored, -1, 1)[..., None]
    description = np.concatenate([harmonics.real, odd], -1)
    description *= 127 / (np.linalg.norm(description, axis=-1, keepdims=True) + 1e-6)
    return description.round(), mirrored
