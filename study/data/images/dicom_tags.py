"""Reads the DICOM tags that steer the display, which real files often leave empty or garbled."""

import numpy as np
import pydicom


def numbers(module: pydicom.Dataset, name: str) -> list[float]:
    """The tag's values, with NaN for one that is not finite. Empty if the tag is absent, empty or not a number."""
    try:
        element = module[name]
        values = [float(value) for value in (element.value if element.VM > 1 else [element.value])]
    except (KeyError, TypeError, ValueError):
        return []
    return [value if np.isfinite(value) else np.nan for value in values]


def number(module: pydicom.Dataset, name: str, default: float) -> float:
    """The tag's first value, if it has a usable one."""
    first = [*numbers(module, name), np.nan][0]
    return default if np.isnan(first) else first


def module_of(scan: pydicom.Dataset, sequence: str) -> pydicom.Dataset:
    """Enhanced images keep the rescale, the window and the shutter in functional groups."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if scan.get(groups) and (items := scan[groups][0].get(sequence)):
            return items[0]
    return scan
