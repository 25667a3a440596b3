"""DICOM's display pipeline (PS3.3 C.11): padding, the modality's units, the window, polarity."""

from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from study.data.raster import ImageError, Raster, Tone, as_bytes, check_extent, full_range, ramp, raster_of

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def decode_dicom(file: BinaryIO) -> Raster:
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    if "Rows" not in header:
        raise ImageError("it is a DICOM file that holds no image")
    check_extent(header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
    file.seek(0)
    scan = pydicom.dcmread(file, force=True)
    if not any(name in scan for name in _PIXELS):
        raise ImageError("its pixel data is missing or truncated")
    return replace(_raster(scan), patient=str(scan.get("PatientID") or "").strip())


def _raster(scan: pydicom.FileDataset) -> Raster:
    if "TransferSyntaxUID" not in scan.file_meta:
        implicit, little = scan.original_encoding
        explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        scan.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
    stored = scan.pixel_array  # YBR arrives as RGB.
    if stored.ndim > 2 + (scan.SamplesPerPixel > 1):
        check_extent(scan.Columns, scan.Rows, len(stored))
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, scan)
        return raster_of(as_bytes(colours / np.iinfo(colours.dtype).max), "DICOM")
    if stored.ndim == 3:
        return raster_of(as_bytes(stored / np.float32(2**scan.BitsStored - 1)), "DICOM")
    return _grey(scan, stored)


def _grey(scan: pydicom.Dataset, stored: np.ndarray) -> Raster:
    values = apply_modality_lut(stored, _module(scan, "PixelValueTransformationSequence")).astype(np.float32)
    picture = stored.dtype == np.uint8 and scan.BitsStored == 8 and np.array_equal(values, stored)
    values[_padding(scan, stored)] = np.nan
    tone = _tone(_module(scan, "FrameVOILUTSequence"), scan) or (partial(ramp, low=0, high=255) if picture else None)
    inverted = scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    raster = Raster(values, "DICOM", tone or full_range, inverted)
    return Raster(as_bytes(raster.show()), "DICOM") if picture else raster


def _module(scan: pydicom.Dataset, sequence: str) -> pydicom.Dataset:
    """Enhanced images keep the rescale and the window in functional groups."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if scan.get(groups) and (items := scan[groups][0].get(sequence)):
            return items[0]
    return scan


def _padding(scan: pydicom.Dataset, stored: np.ndarray) -> np.ndarray:
    declared = [scan.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Scanners declare -2000 as the unsigned 63536; the cast wraps it back.
    ends = np.array([end for end in declared if isinstance(end, int)]).astype(stored.dtype)
    return (stored >= ends.min()) & (stored <= ends.max()) if ends.size else np.zeros(stored.shape, bool)


def _tone(module: pydicom.Dataset, scan: pydicom.Dataset) -> Tone | None:
    """The first lookup table or window that the file offers."""
    if module.get("VOILUTSequence"):
        table = module.VOILUTSequence[0]
        _, first, bits = table.LUTDescriptor
        words = "<u2" if scan.original_encoding[1] else ">u2"
        entries = np.frombuffer(table.LUTData, words) if isinstance(table.LUTData, bytes) else np.array(table.LUTData)
        return lambda values: np.interp(values, first + np.arange(len(entries)), entries / (2**bits - 1)).clip(0, 1)
    given = (module.get(name) for name in ("WindowCenter", "WindowWidth"))
    centre, width = (value[0] if isinstance(value, MultiValue) else value for value in given)
    if centre is None or not width or width < 0:
        return None
    function = module.get("VOILUTFunction")
    if function == "SIGMOID":
        return lambda values: (1 + np.tanh(2 * (values - float(centre)) / float(width))) / 2
    return partial(ramp, low=centre - width / 2, high=centre + width / 2 - (function != "LINEAR_EXACT"))
