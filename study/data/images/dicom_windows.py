"""Chooses among the VOI lookup tables and windows (PS3.3 C.11.2) that a DICOM file offers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pydicom
from pydicom.pixels import apply_windowing

from study.data.images.dicom_tables import tables
from study.data.images.dicom_tags import module_of, numbers
from study.data.images.raster import Tone, as_bytes, is_flat

_SAMPLE = 64


def own_tone(scan: pydicom.Dataset, values: np.ndarray) -> Tone | None:
    """The first table, or else window, that does not blank the image."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return None
    for tone in _offered(scan, finite):
        # A sample nearly always settles it, and costs far less.
        shown = (as_bytes(tone(part)) for part in (finite[::_SAMPLE], finite))
        if not all(map(is_flat, shown)) or np.ptp(finite) == 0:
            return tone
    return None


def _offered(scan: pydicom.Dataset, values: np.ndarray) -> Iterator[Tone]:
    module = module_of(scan, "FrameVOILUTSequence")
    for table in tables(scan, module, "VOILUTSequence"):
        yield table.levels
    for centre, width in zip(numbers(module, "WindowCenter"), numbers(module, "WindowWidth"), strict=False):
        # A window with no value inside it would leave a silhouette at most.
        if (np.abs(values - centre) < width / 2).any():
            yield partial(_windowed, window=_window(centre, width, module.get("VOILUTFunction"), values))


def _window(centre: float, width: float, function: str | None, values: np.ndarray) -> pydicom.Dataset:
    """pydicom scales its result to the range of the stored values, so it is shown an image of plain 16-bit ones."""
    if function not in ("SIGMOID", "LINEAR_EXACT"):
        # LINEAR takes 1 off the width. That is meant for whole numbers, and leaves nothing of a range such as 0 to 1.
        too_narrow = width < 1 or (width < 2 and (values % 1).any())
        function = "LINEAR_EXACT" if too_narrow else "LINEAR"
    plain = pydicom.Dataset()
    plain.PhotometricInterpretation = "MONOCHROME2"
    plain.BitsStored = 16
    plain.PixelRepresentation = 0
    plain.add_new("WindowCenter", "FD", centre)
    plain.add_new("WindowWidth", "FD", width)
    plain.VOILUTFunction = function
    return plain


def _windowed(values: np.ndarray, window: pydicom.Dataset) -> np.ndarray:
    with np.errstate(over="ignore"):  # Far below a sigmoid's centre.
        return np.where(np.isnan(values), np.nan, apply_windowing(values, window) / (2**16 - 1))
