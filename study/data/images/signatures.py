"""A short vector per image, whose correlation tells a copy from another image of the same anatomy.

All chest X-rays share their coarse layout, and all CT slices a few strong edges. So a thumbnail is band-passed, and
its detail is squashed until faint texture counts as much as an outline.
"""

import numpy as np
from PIL import Image

SIDE = 48

_steps = np.arange(SIDE)
_DCT = (np.cos(np.pi * np.outer(_steps, _steps + 0.5) / SIDE) * np.sqrt(2 / SIDE)).astype(np.float32)
_DCT[0] /= np.sqrt(2)
# Half-cycles across the image. A 28-px image has nothing finer than 28, so its copies match at any size.
_FREQUENCY = np.hypot(*np.indices((SIDE, SIDE)))
_BAND = (_FREQUENCY >= 4) & (_FREQUENCY < 28)
_GAIN = (_BAND * ((_FREQUENCY - 4) / 8).clip(0, 1) * _FREQUENCY).astype(np.float32)

LENGTH = int(_BAND.sum())


def thumbnail(grey: np.ndarray) -> np.ndarray:
    """float32 from 0 to 255, of H×W uint8 or of floats in [0, 1]."""
    image = Image.fromarray(grey if grey.dtype == np.uint8 else grey * 255)
    # Averaging whole blocks first is quick. The box leaves out the unfilled part of the last ones.
    across, down = (max(side // (2 * SIDE), 1) for side in image.size)
    box = 0, 0, image.width / across, image.height / down
    image = image.reduce((across, down))
    return np.asarray(image.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))


def signature(grey: np.ndarray) -> np.ndarray:
    """`LENGTH` int8 from a grey image. One without detail, such as a blank, gets zeros and matches nothing."""
    small = thumbnail(grey)
    detail = _DCT.T @ (_GAIN * (_DCT @ small @ _DCT.T)) @ _DCT
    if (strength := np.abs(detail).mean()) <= 1:
        return np.zeros(LENGTH, np.int8)
    spectrum = (_DCT @ np.tanh(detail / strength) @ _DCT.T)[_BAND]
    return (spectrum * (127 / np.abs(spectrum).max())).round().astype(np.int8)
