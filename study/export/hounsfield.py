"""A CT window means something only on Hounsfield units, so a model that was trained with one checks its files."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from study.data.images.decode import Source, read_raster
from study.data.images.preprocess import view_image
from study.data.images.raster import ImageError
from trainables.view import WINDOWS, View

_NEVER_NEGATIVE = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")


def may_hold_hounsfield(names: Iterable[str]) -> bool:
    """False if all these files are pictures of a format that has no negative values."""
    return not all(name.lower().endswith(_NEVER_NEGATIVE) for name in names)


def has_ct_window(view: View) -> bool:
    """A range of numbers that are all positive may as well be one of stored values."""
    window = view.window_range()
    return window is not None and (view.window in WINDOWS or window[0] < 0)


def view_ct_image(source: Source, view: View, channels: int, windowed: bool) -> np.ndarray:
    """As `view_image`. A file in other units is refused or, if it is said to be `windowed`, taken as it shows."""
    # Air and fat are below 0, and some of either is in any slice, though not in every box of one.
    if (read_raster(Source(source.data)).values < 0).any():
        return view_image(source, view, channels)
    if windowed:
        return view_image(source, replace(view.view(), window="auto"), channels)
    name = "An image" if isinstance(source.data, np.ndarray) else source.data
    raise ImageError(
        f"{name} cannot be in Hounsfield units, since it has no value below 0, and the model was trained on the CT "
        f"window {view.window}. Give the original DICOM file or, if this one shows that same window, use --windowed."
    )
