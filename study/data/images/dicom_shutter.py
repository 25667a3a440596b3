"""DICOM's display shutter (PS3.3 C.7.6.11), which hides what lies outside the collimator.

Its rows and columns count from 1, and its edges are visible.
"""

import numpy as np
import pydicom
from PIL import Image, ImageDraw

from study.data.images.dicom_tags import module_of, number, numbers


def shutter(scan: pydicom.Dataset) -> tuple[np.ndarray, float]:
    """A mask of the hidden pixels, and the level in [0, 1] that they show."""
    module = module_of(scan, "FrameDisplayShutterSequence")
    visible = np.ones((scan.Rows, scan.Columns), bool)
    for name, shape in (("RECTANGULAR", _rectangle), ("CIRCULAR", _circle), ("POLYGONAL", _polygon)):
        if name in (module.get("ShutterShape") or ()):
            narrowed = visible & shape(scan, module)
            if narrowed.sum() > 1:  # A shape that leaves a point at most is a placeholder, or is incomplete.
                visible = narrowed
    level = 0.0 if visible.all() else number(module, "ShutterPresentationValue", 0) / 0xFFFF
    return ~visible, level


def _rectangle(scan: pydicom.Dataset, module: pydicom.Dataset) -> np.ndarray:
    rows, columns = np.ogrid[1 : scan.Rows + 1, 1 : scan.Columns + 1]
    left = number(module, "ShutterLeftVerticalEdge", 1)
    right = number(module, "ShutterRightVerticalEdge", scan.Columns)
    upper = number(module, "ShutterUpperHorizontalEdge", 1)
    lower = number(module, "ShutterLowerHorizontalEdge", scan.Rows)
    return (upper <= rows) & (rows <= lower) & (left <= columns) & (columns <= right)


def _circle(scan: pydicom.Dataset, module: pydicom.Dataset) -> np.ndarray:
    """The radius counts pixels along a row, and pixels need not be square."""
    rows, columns = np.ogrid[1 : scan.Rows + 1, 1 : scan.Columns + 1]
    row, column, *_ = [*numbers(module, "CenterOfCircularShutter"), np.nan, np.nan]
    sizes = (numbers(scan, name) for name in ("PixelAspectRatio", "PixelSpacing", "ImagerPixelSpacing"))
    height, width = next((size for size in sizes if len(size) == 2 and size[0] > 0 and size[1] > 0), (1, 1))
    return np.hypot((rows - row) * height / width, columns - column) <= number(module, "RadiusOfCircularShutter", 0)


def _polygon(scan: pydicom.Dataset, module: pydicom.Dataset) -> np.ndarray:
    places = numbers(module, "VerticesOfThePolygonalShutter")
    corners = [(column - 1, row - 1) for row, column in zip(places[::2], places[1::2], strict=False)]
    inside = Image.new("1", (scan.Columns, scan.Rows))
    if len(corners) >= 3:
        ImageDraw.Draw(inside).polygon(corners, fill=1)
    return np.asarray(inside)
