"""DICOM's display pipeline (PS3.3 C.11): padding, the modality's units, the window, polarity."""

from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from study.data.images.dicom_codecs import plugin_for
from study.data.images.raster import (
    NO_IMAGE,
    DicomIds,
    ImageError,
    Raster,
    Tone,
    as_bytes,
    check_extent,
    full_range,
    ramp,
    raster_of,
)

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_IDS = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "SeriesInstanceUID")
_VOI = ("VOILUTSequence", "WindowCenter", "WindowWidth", "VOILUTFunction")


def decode_dicom(file: BinaryIO) -> Raster:
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    if "Rows" not in header:
        raise ImageError(NO_IMAGE)
    check_extent(header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
    file.seek(0)
    scan = pydicom.dcmread(file, force=True)
    if not any(name in scan for name in _PIXELS):
        raise ImageError("its pixel data is missing or truncated")
    return replace(_raster(scan), ids=DicomIds(*(str(scan.get(name) or "").strip() for name in _IDS)))


def _raster(scan: pydicom.FileDataset) -> Raster:
    if "TransferSyntaxUID" not in scan.file_meta:
        implicit, little = scan.original_encoding
        explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        scan.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
    scan.pixel_array_options(decoding_plugin=plugin_for(scan.file_meta.TransferSyntaxUID))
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
    """The first lookup table or window that the file offers, if it is usable."""
    # pydicom scales its result to the range of the stored values, so it is shown an image of plain 16-bit ones.
    plain = pydicom.Dataset()
    plain.PhotometricInterpretation = "MONOCHROME2"
    plain.BitsStored = 16
    plain.PixelRepresentation = 0
    plain.file_meta = scan.file_meta
    for name in _VOI:
        if module.get(name) is not None:
            plain.add(module[name])
    if module.get("VOILUTSequence"):
        white = 2 ** module.VOILUTSequence[0].LUTDescriptor[2] - 1
        return lambda values: _looked_up(values, plain) / np.float32(white)
    width = plain.get("WindowWidth", 0)
    width = width[0] if isinstance(width, MultiValue) else width
    if "WindowCenter" not in plain or not width > 0:
        return None
    if plain.get("VOILUTFunction") not in ("SIGMOID", "LINEAR_EXACT"):
        plain.VOILUTFunction = "LINEAR" if width >= 1 else "LINEAR_EXACT"  # LINEAR is not defined below 1.
    return lambda values: np.where(np.isnan(values), np.nan, apply_voi_lut(values, plain) / (2**16 - 1))


def _looked_up(values: np.ndarray, table: pydicom.Dataset) -> np.ndarray:
    """Padding, which is NaN, stays so."""
    return np.where(np.isnan(values), np.nan, apply_voi_lut(np.nan_to_num(values).round().astype(np.int64), table))
