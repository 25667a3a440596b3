"""The one image decoder. A file's content decides its format, never its name."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from study.data.images.raster import MAX_PIXELS, ImageError, Raster, as_float, check_extent, raster_of

HEAD = 132
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd")

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP", "JPEG2000")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0

Box = tuple[int, int, int, int]


class Source(NamedTuple):
    """A file, or an archive's array; and the part that counts, as left, top, right and bottom."""

    data: str | Path | np.ndarray
    box: Box | None = None


def read_image(path: str | Path) -> np.ndarray:
    """Read an image or DICOM file as a viewer would show it.

    Args:
        path: The file. Its content decides the format, not its name.

    Returns:
        float32 values in [0, 1], of shape (height, width) for a grey image and (height, width, 3) for colour.

    Raises:
        StudyError: If the file is missing, damaged, too large, or not a single image.

    Example:
        >>> study.read_image("scans/slice-001.dcm").shape
        (512, 512)
    """
    return as_float(read_raster(path).show())


def read_raster(source: str | Path | Source) -> Raster:
    source = source if isinstance(source, Source) else Source(source)
    try:
        return decode(source)
    except ImageError as error:
        name = "An image" if isinstance(source.data, np.ndarray) else source.data
        raise ImageError(f"{name} cannot be used: {error}.") from None


def decode(source: Source) -> Raster:
    """An `ImageError` from here gives the cause alone, without the file's name."""
    raster = raster_of(source.data, "NPZ") if isinstance(source.data, np.ndarray) else _decode_file(source.data)
    if source.box is None:
        return raster
    (left, top, right, bottom), (height, width) = source.box, raster.values.shape[:2]
    if not (left < right <= width and top < bottom <= height):
        raise ImageError(f"its box {source.box} does not lie within its {width}×{height} pixels")
    return replace(raster, values=raster.values[top:bottom, left:right])


def looks_like_image(head: bytes) -> bool:
    return _is_dicom(head) or head.startswith((b"\x89PNG", b"\xff\xd8\xff", *_TIFF_MAGIC)) or _is_bmp(head)


def _is_bmp(head: bytes) -> bool:
    return head[:2] == b"BM" and head[6:10] == bytes(4)


def _is_dicom(head: bytes) -> bool:
    """By a file's first `HEAD` bytes. Old archives omit the preamble, and begin with a tag of group 2 or 8."""
    return head[128:HEAD] == b"DICM" or (head[:2] in (b"\x02\x00", b"\x08\x00") and head[3:4] == b"\x00")


def _decode_file(path: str | Path) -> Raster:
    if str(path).lower().endswith(VOLUME_SUFFIXES):
        raise ImageError("it is a volume, and each file must be one slice")
    try:
        with Path(path).open("rb") as file:
            head = file.read(HEAD)
            file.seek(0)
            if not head:
                raise ImageError("the file is empty")
            if _is_dicom(head):
                from study.data.images.dicom import decode_dicom

                return decode_dicom(file)
            try:
                return _decode_picture(file, head)
            except UnidentifiedImageError:
                if head.startswith(_TIFF_MAGIC):
                    return _deep_tiff(file)
                raise
    except (ImageError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise ImageError("it is not a PNG, JPEG, BMP, TIFF or DICOM image") from None
    except Image.DecompressionBombError:
        raise ImageError(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except Exception as error:  # Decoders meet damage with errors of every type.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"it is truncated, damaged or unreadable ({cause})") from error


def _decode_picture(file: BinaryIO, head: bytes) -> Raster:
    with Image.open(file, formats=_FORMATS) as image:
        format = "JPEG" if image.format == "MPO" else str(image.format)
        tags = getattr(image, "tag_v2", {})
        check_extent(*image.size, 1 if format == "JPEG" else _frames(image))
        # Of several 16-bit channels Pillow keeps the high bytes, which leaves a 12-bit image nearly black.
        if image.mode in ("RGB", "RGBA") and format == "PNG" and head[24] == 16:
            return _deep_png(file, image.getexif().get(ExifTags.Base.Orientation, 1))
        if image.mode in ("RGB", "RGBA") and max(tags.get(_BITS_PER_SAMPLE, [8])) > 8:
            return _deep_tiff(file)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return replace(raster_of(np.asarray(image), format), inverted=tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO)
        if image.mode in ("L", "LA", "RGB", "RGBA"):
            return raster_of(np.asarray(image), format)
        return raster_of(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")), format)


def _deep_png(file: BinaryIO, orientation: int) -> Raster:
    import imagecodecs

    def upright(plane: np.ndarray) -> np.ndarray:
        image = Image.fromarray(plane)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        return np.asarray(ImageOps.exif_transpose(image))

    file.seek(0)
    planes = np.moveaxis(imagecodecs.png_decode(file.read()), 2, 0)
    return raster_of(np.dstack([upright(plane) for plane in planes]), "PNG")


def _deep_tiff(file: BinaryIO) -> Raster:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        series = tiff.series[0]
        sizes = dict(zip(series.axes, series.shape, strict=True))
        width, height, samples = sizes["X"], sizes["Y"], sizes.get("S", 1)
        check_extent(width, height, series.size // (width * height * (samples if samples <= 4 else 1)))
        array = series.asarray()
        return raster_of(np.moveaxis(array, series.axes.index("S"), -1) if samples > 1 else array, "TIFF")


def _frames(image: Image.Image) -> int:
    """A TIFF's further pages may be previews, which are smaller."""
    frames, size = getattr(image, "n_frames", 1), image.size
    if frames > 1:
        image.seek(1)
        frames = frames if image.size == size else 1
        image.seek(0)
    return frames
