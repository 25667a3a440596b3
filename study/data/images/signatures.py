"""What is kept of each image to find its copies: a small picture without its margins, and that picture's shape."""

import numpy as np
from PIL import Image

SIDE = 48
PICTURE_SIDE = 64
LENGTH = PICTURE_SIDE**2 + 3

# A signature ends with the width and the height, up to 127, and the logarithm of their ratio in steps of this size.
_ASPECT_STEP = 1 / 64
_BLANK_LEVELS = 2
# A margin varies by less than this share of the image's range, which allows for JPEG's ripples.
_MARGIN_RANGE = 0.03
_LEAST_SIDE = 8


def thumbnail(grey: np.ndarray) -> np.ndarray:
    """float32 from 0 to 255, of H×W uint8 or of floats in [0, 1]."""
    image = Image.fromarray(grey if grey.dtype == np.uint8 else grey * 255)
    # Averaging whole blocks first is quick. The box leaves out the unfilled part of the last ones.
    across, down = (max(side // (2 * SIDE), 1) for side in image.size)
    box = 0, 0, image.width / across, image.height / down
    image = image.reduce((across, down))
    return np.asarray(image.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))


def signature(grey: np.ndarray) -> np.ndarray:
    """`LENGTH` int8 from a grey image. A blank one gets zeros, and matches nothing."""
    image = Image.fromarray(grey if grey.dtype == np.uint8 else grey * 255)
    step = max(min(image.size) // (3 * PICTURE_SIDE), 1)
    width, height = image.width / step, image.height / step
    reduced = image.reduce(step).convert("F")
    values = np.asarray(reduced)
    left, right = _within_margins(values)
    top, bottom = _within_margins(values.T)
    right_edge, bottom_edge = min(right, width), min(bottom, height)
    box = left, top, right_edge, bottom_edge
    picture = np.asarray(reduced.resize((PICTURE_SIDE, PICTURE_SIDE), Image.Resampling.BILINEAR, box))
    if np.ptp(picture) < _BLANK_LEVELS:
        return np.zeros(LENGTH, np.int8)
    levels = (picture - picture.min()) * (255 / np.ptp(picture)) - 128
    across, down = right_edge - left, bottom_edge - top
    return (
        np.append(levels, [across, down, np.log(across / down) / _ASPECT_STEP]).round().clip(-128, 127).astype(np.int8)
    )


def picture_of(signatures: np.ndarray) -> np.ndarray:
    """The square picture of a signature, or of each of several: float32 from 0 to 255."""
    pictures = np.asarray(signatures)[..., :-3].astype(np.float32) + 128
    return pictures.reshape(*signatures.shape[:-1], PICTURE_SIDE, PICTURE_SIDE)


def aspect_of(signature: np.ndarray) -> float:
    """The picture's width over its height, before it was made square."""
    return float(np.exp(float(signature[-1]) * _ASPECT_STEP))


def size_of(signature: np.ndarray) -> tuple[int, int]:
    """The width and the height of the picture's source, if under 127 pixels."""
    return int(signature[-3]), int(signature[-2])


def _within_margins(values: np.ndarray) -> tuple[int, int]:
    """The first column and the one after the last, without the plain ones that padding or a shift leaves."""
    low, high = values.min(0), values.max(0)
    tolerance = _MARGIN_RANGE * (high.max() - low.min())
    from_left = np.maximum.accumulate(high) - np.minimum.accumulate(low)
    from_right = np.maximum.accumulate(high[::-1]) - np.minimum.accumulate(low[::-1])
    start, stop = int((from_left <= tolerance).sum()), int((from_right > tolerance).sum())
    return (start, stop) if stop - start >= _LEAST_SIDE else (0, len(low))
