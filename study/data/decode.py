"""The one image decoder. A file's content decides its format, never its name."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from study.data.raster import MAX_PIXELS, ImageError, Raster, as_float, check_extent, raster_of

HEAD = 132
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd")

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP", "JPEG2000")


def read_image(path: str | Path) -> np.ndarray:
    """float32 in [0, 1], H×W or H×W×3, as a viewer would show it. Raises `ImageError`."""
    return as_float(read_raster(path).show())


def read_raster(path: str | Path) -> Raster:
    try:
        return decode(path)
    except ImageError as error:
        raise ImageError(f"{path} cannot be used: {error}.") from None


def is_dicom(head: bytes) -> bool:
    """By a file's first `HEAD` bytes. Old archives omit the preamble, and begin with a tag of group 2 or 8."""
    return head[128:HEAD] == b"DICM" or (head[:2] in (b"\x02\x00", b"\x08\x00") and head[3:4] == b"\x00")


def decode(path: str | Path) -> Raster:
    """An `ImageError` from here gives the cause alone, without the file's name."""
    if str(path).lower().endswith(VOLUME_SUFFIXES):
        raise ImageError("it is a volume, and each file must be one slice")
    try:
        with Path(path).open("rb") as file:
            head = file.read(HEAD)
            file.seek(0)
            if not head:
                raise ImageError("the file is empty")
            if is_dicom(head):
                from study.data.dicom import decode_dicom

                return decode_dicom(file)
            return _decode_picture(file)
    except (ImageError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise ImageError("it is not a PNG, JPEG, BMP, TIFF or DICOM image") from None
    except Image.DecompressionBombError:
        raise ImageError(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except Exception as error:  # Decoders meet damage with errors of every type.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"it is truncated, damaged or unreadable ({cause})") from error


def _decode_picture(file: BinaryIO) -> Raster:
    with Image.open(file, formats=_FORMATS) as image:
        format = "JPEG" if image.format == "MPO" else str(image.format)
        check_extent(*image.size, 1 if format == "JPEG" else _frames(image))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return raster_of(np.asarray(image), format)
        if image.mode in ("L", "LA", "RGB", "RGBA"):
            return raster_of(np.asarray(image), format)
        return raster_of(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")), format)


def _frames(image: Image.Image) -> int:
    """A TIFF's further pages may be previews, which are smaller."""
    frames, size = getattr(image, "n_frames", 1), image.size
    if frames > 1:
        image.seek(1)
        frames = frames if image.size == size else 1
        image.seek(0)
    return frames
