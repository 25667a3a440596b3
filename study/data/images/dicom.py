"""DICOM's display pipeline (PS3.3 C.11): padding and shutter, the modality's units, the window, polarity."""

from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from study.data.images.dicom_codecs import plugin_for
from study.data.images.dicom_shutter import shutter
from study.data.images.dicom_tables import palette, tables
from study.data.images.dicom_tags import module_of, number, numbers
from study.data.images.dicom_windows import own_tone
from study.data.images.raster import (
    NO_IMAGE,
    DicomIds,
    ImageError,
    Raster,
    as_bytes,
    check_extent,
    full_range,
    ramp,
    raster_of,
)

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_IDS = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "SeriesInstanceUID")
_PADDING = [f"{kind}PixelPadding{end}" for kind in ("", "Float", "DoubleFloat") for end in ("Value", "RangeLimit")]
# Angiography, fluoroscopy, and the retired biplane angiography.
_XA_AND_XRF = [f"1.2.840.10008.5.1.4.1.1.12.{last}" for last in (1, 2, 3)]
_NO_PIXELS = "its pixel data is missing or truncated"


def decode_dicom(file: BinaryIO) -> Raster:
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    if "Rows" not in header or "BitsAllocated" not in header:
        raise ImageError(NO_IMAGE if _is_other_object(header) else _NO_PIXELS)
    check_extent(header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
    file.seek(0)
    scan = pydicom.dcmread(file, force=True)
    if not any(name in scan for name in _PIXELS):
        raise ImageError(_NO_PIXELS)
    patient, *others = (str(scan.get(name) or "").strip() for name in _IDS)
    # Some anonymisers empty the id, and keep a pseudonym as the name.
    patient = patient or str(scan.get("PatientName") or "").strip("^ ")
    return replace(_raster(scan), ids=DicomIds(patient, *others))


def _is_other_object(header: pydicom.FileDataset) -> bool:
    """A report or a plan, say. An image that is cut short has no pixels either, and must not pass for one."""
    kind = UID(header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID") or "")
    return bool(kind) and len(header) > 0 and "Image Storage" not in kind.name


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
        return _colour(scan, palette(scan).levels(stored))
    if stored.ndim == 3:
        return _colour(scan, stored / np.float32(2**scan.BitsStored - 1))
    return _grey(scan, stored)


def _colour(scan: pydicom.Dataset, levels: np.ndarray) -> Raster:
    hidden, backdrop = shutter(scan)
    levels[hidden] = backdrop
    return raster_of(as_bytes(levels), "DICOM")


def _grey(scan: pydicom.Dataset, stored: np.ndarray) -> Raster:
    values = _in_units(scan, stored)
    picture = stored.dtype == np.uint8 and scan.BitsStored == 8 and np.array_equal(values, stored)
    hidden, backdrop = shutter(scan)
    values[hidden | _padding(scan, stored)] = np.nan
    tone = own_tone(scan, values) or (partial(ramp, low=0, high=255) if picture else full_range)
    inverted = scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    raster = Raster(values, "DICOM", tone, inverted, backdrop=backdrop)
    return Raster(as_bytes(raster.show()), "DICOM") if picture else raster


def _in_units(scan: pydicom.Dataset, stored: np.ndarray) -> np.ndarray:
    """float32: the values that the file's window refers to."""
    is_logarithmic = scan.get("Modality") in ("XA", "RF") and scan.get("PixelIntensityRelationship") == "LOG"
    if is_logarithmic or scan.get("SOPClassUID") in _XA_AND_XRF:
        # Their modality table leads back to the beam's intensity, for measuring. It is not for display.
        return stored.astype(np.float32)
    module = module_of(scan, "PixelValueTransformationSequence")
    if found := tables(scan, module, "ModalityLUTSequence"):
        return found[0].look_up(stored)
    slope = number(module, "RescaleSlope", 1) or 1
    return (stored.astype(np.float64) * slope + number(module, "RescaleIntercept", 0)).astype(np.float32)


def _padding(scan: pydicom.Dataset, stored: np.ndarray) -> np.ndarray:
    ends = np.array([end for name in _PADDING for end in numbers(scan, name)])
    if stored.dtype.kind != "f":
        # Scanners declare -2000 as the unsigned 63536; the cast wraps it back.
        ends = ends.astype(np.int64).astype(stored.dtype)
    return (stored >= ends.min()) & (stored <= ends.max()) if ends.size else np.zeros(stored.shape, bool)
