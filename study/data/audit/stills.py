"""Tells whether two pictures are one scene under different noise, however strong the noise is."""

import functools

import cv2
import numpy as np
from PIL import Image

from study.data.audit.detail import blur
from study.data.images.signatures import PICTURE_SIDE, picture_of, size_of

_ROW, _COLUMN = np.indices((PICTURE_SIDE, PICTURE_SIDE))
# In half-cycles across the picture. Finer detail than `_FINEST` seldom survives compression.
_FREQUENCY, _FINEST = np.hypot(_ROW, _COLUMN), 48
_PLANE = np.linalg.qr(np.stack([np.ones(_ROW.size), _ROW.ravel(), _COLUMN.ravel()], 1))[0]
_WHITE = 1.5
_RICH = 2.5


def is_one_still(one: np.ndarray, other: np.ndarray) -> bool:
    """Noise is as strong at coarse scales as at fine ones, whereas two scenes differ most at coarse scales."""
    width, height = size_of(one)
    ours, theirs = _standardised(picture_of(one), picture_of(other))
    power = cv2.dct(ours - theirs) ** 2 / np.outer(_noise_power(height), _noise_power(width))
    fineness = _FREQUENCY / max(min(width, height, _FINEST), 8)
    coarse = power[(_FREQUENCY >= 2) & (fineness < 0.3)].mean()
    fine = power[(fineness >= 0.55) & (fineness < 0.9)].mean()
    return bool(coarse < _WHITE * fine) and _shows_a_scene(ours + theirs, ours - theirs)


def _shows_a_scene(shared: np.ndarray, noise: np.ndarray) -> bool:
    """A plain shape on a plain ground, or a slope of light, is too little to say that two pictures have one source."""
    shared, noise = (cv2.medianBlur((32 * part + 128).clip(0, 255).astype(np.uint8), 9) for part in (shared, noise))
    bright = shared > cv2.threshold(shared, 0, 1, cv2.THRESH_OTSU)[0]
    if bright.all() or not bright.any():
        return False
    shape = np.where(bright, np.median(shared[bright]), np.median(shared[~bright]))
    slope = (_PLANE @ (shared.ravel() @ _PLANE)).reshape(shared.shape)
    misfits = np.abs([shared - shape, shared - slope, noise - np.median(noise)])
    from_shape, from_slope, from_noise = np.percentile(misfits, 70, axis=(1, 2))
    return bool(min(from_shape, from_slope) > _RICH * (from_noise + 0.3))


def _standardised(*pictures: np.ndarray) -> np.ndarray:
    """Of about unit spread. The contrasts are matched at a coarse scale, where noise adds little to them."""
    matched = np.array([(picture - picture.mean()) / (blur(picture, 2).std() + 1e-6) for picture in pictures])
    return matched / (matched.std() + 1e-6)


@functools.cache
def _noise_power(length: int) -> np.ndarray:
    """How much of white noise is left at each frequency, once a row of this length has the picture's size."""
    impulses = Image.fromarray(np.eye(max(length, 1), dtype=np.float32))
    resized = np.asarray(impulses.resize((PICTURE_SIDE, impulses.height), Image.Resampling.BILINEAR))
    return (cv2.dct(resized, flags=cv2.DCT_ROWS) ** 2).sum(0) + 1e-9
