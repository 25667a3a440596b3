"""A decoded image before any window, and the limits that every format shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from study.errors import StudyError

MAX_PIXELS = 80_000_000
NO_IMAGE = "it is a DICOM file that holds no image"

_FLAT_LEVELS = 2

Tone = Callable[[np.ndarray], np.ndarray]


class ImageError(StudyError):
    """A file that cannot be used as an image."""


def ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - np.float32(low)) / np.float32(high - low or 1)).clip(0, 1)


def full_range(values: np.ndarray) -> np.ndarray:
    """A file does not say how many of its 16 bits are used, so viewers span the values that occur."""
    finite = values[np.isfinite(values)]
    return ramp(values, finite.min(), finite.max()) if finite.size else values


class DicomIds(NamedTuple):
    """The identifiers in a DICOM header. Each is empty if the file does not have it."""

    patient: str = ""
    issuer: str = ""
    study_uid: str = ""
    series_uid: str = ""


@dataclass(frozen=True)
class Raster:
    """`values` is H×W or H×W×3: uint8 that is ready to show, or float32 in the file's units with NaN for padding.

    `tone` is the file's own way from float values to [0, 1]. `inverted` shows low values as white.
    NaN also marks what a shutter hides, and shows as `backdrop`.
    """

    values: np.ndarray
    format: str
    tone: Tone = full_range
    inverted: bool = False
    ids: DicomIds = field(default_factory=DicomIds)
    backdrop: float = 0.0

    def show(self, window: tuple[float, float] | None = None) -> np.ndarray:
        """uint8, or float32 in [0, 1]."""
        if self.values.dtype == np.uint8:
            return self.values
        levels = ramp(self.values, *window) if window else self.tone(self.values)
        levels = 1 - levels if self.inverted else levels
        return np.nan_to_num(levels, nan=self.backdrop, posinf=1, neginf=0).astype(np.float32)


def raster_of(array: np.ndarray, format: str) -> Raster:
    """From H×W or H×W×C of any depth. A second or fourth channel is alpha, over black; equal channels become one."""
    depth = array.dtype
    if array.ndim == 3 and array.shape[2] in (2, 4):
        array, alpha = array[..., :-1], array[..., -1:]
        opaque = np.iinfo(depth).max if depth.kind in "iu" else 1
        if alpha.min() < opaque:
            array = (array * (alpha / np.float32(opaque)) + 0.5 * (depth.kind in "iu")).astype(depth)
    if array.ndim == 3 and all(np.array_equal(array[..., 0], array[..., c]) for c in range(1, array.shape[2])):
        array = array[..., 0]
    if depth == np.uint8:
        return Raster(array, format)
    values = array.astype(np.float32)
    if depth.kind in "fb" and not ((values < 0) | (values > 1)).any():
        return Raster(values, format, tone=np.asarray)
    return Raster(values, format)


def as_float(levels: np.ndarray) -> np.ndarray:
    return levels / np.float32(255) if levels.dtype == np.uint8 else levels


def as_bytes(levels: np.ndarray) -> np.ndarray:
    return levels if levels.dtype == np.uint8 else (levels.clip(0, 1) * 255).round().astype(np.uint8)


def is_flat(levels: np.ndarray) -> bool:
    """Of levels from 0 to 255."""
    return bool(np.ptp(levels) < _FLAT_LEVELS)


def check_extent(width: int, height: int, frames: int = 1) -> None:
    """Called with a header's figures, ahead of the pixels."""
    if frames > 1:
        raise ImageError(f"it is a volume or clip of {frames} frames, and each file must be one slice")
    if width * height > MAX_PIXELS:
        raise ImageError(f"it has {width}×{height} pixels, and the limit is {MAX_PIXELS:,}")
