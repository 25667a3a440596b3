import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from study import read_image
from study.data.images.raster import ImageError
from tests.data.files import save, texture, write_dicom

GREY = texture(0)[:48].copy()
GREY[0, :2] = 0, 255
LEVELS = GREY / 255
TWELVE = (LEVELS * 4095).round().astype(np.uint16)
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def close(path, expected, levels=0.6):
    image = read_image(path)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, expected, atol=levels / 255)


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tif", "a.gif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_grey_is_the_same_in_every_container(tmp_path, name, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / name)
    close(tmp_path / name, LEVELS)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("twelve.png", TWELVE),
        ("sixteen.png", GREY.astype(np.uint16) * 257),
        ("twelve.tif", TWELVE),
        ("signed.tif", TWELVE.astype(np.int32) - 1024),
        ("unit.tif", LEVELS.astype(np.float32)),
        ("float.tif", (LEVELS * 900 - 300).astype(np.float32)),
        ("alpha.png", np.dstack([GREY, np.full_like(GREY, 255)])),
        ("rgba.png", np.dstack([GREY, GREY, GREY, np.full_like(GREY, 255)])),
    ],
)
def test_depths(tmp_path, name, pixels):
    close(save(tmp_path / name, pixels), LEVELS)


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (LEVELS, {}, LEVELS),
        (TWELVE, {"byteorder": ">"}, LEVELS),
        (TWELVE, {"photometric": "miniswhite"}, 1 - LEVELS),
        (GREY, {"photometric": "miniswhite"}, 1 - LEVELS),
        (COLOUR.astype(np.uint16) * 16, {"photometric": "rgb"}, COLOUR / 255),
        (COLOUR.astype(np.uint16) * 257, {"photometric": "rgb", "compression": "lzw"}, COLOUR / 255),
        (COLOUR.astype(np.uint16) * 16, {"photometric": "rgb", "compression": "lzw", "predictor": 2}, COLOUR / 255),
    ],
)
def test_scientific_tiffs(tmp_path, pixels, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    close(tmp_path / "a.tif", expected)


def png(width, height, depth, colour_type, rows):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)]
    chunks += [b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)


@pytest.mark.parametrize(("colour_type", "greys", "alphas"), [(2, 3, 0), (4, 1, 1), (6, 3, 1)])
def test_twelve_bits_in_a_png_of_several_channels(tmp_path, colour_type, greys, alphas):
    pixels = np.dstack([TWELVE] * greys + [np.full_like(TWELVE, 65535)] * alphas)
    (tmp_path / "a.png").write_bytes(png(64, 48, 16, colour_type, pixels.astype(">u2")))
    close(tmp_path / "a.png", LEVELS)


def test_colour_cmyk_and_transparency(tmp_path):
    close(save(tmp_path / "a.png", COLOUR), COLOUR / 255)
    Image.fromarray(COLOUR).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    close(tmp_path / "a.jpg", COLOUR / 255, levels=4)
    alpha = np.where(np.arange(64) < 32, 255, 0).astype(np.uint8) * np.ones_like(GREY)
    close(save(tmp_path / "b.png", np.dstack([GREY, alpha])), LEVELS * (alpha > 0))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation_under_a_wrong_suffix(tmp_path, format):
    exif = Image.Exif()
    exif[274] = 6
    options = {"quality": 100} if format == "JPEG" else {}
    close(save(tmp_path / "a.bmp", np.rot90(GREY), format=format, exif=exif, **options), LEVELS, levels=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif", "a.dcm"])
def test_half_a_file_is_refused(tmp_path, name):
    path = write_dicom(tmp_path / name, TWELVE) if name == "a.dcm" else save(tmp_path / name, GREY)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match=f"{name}.*truncated"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_the_pixel_limit_is_met_in_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png(side, side, 8, 0, GREY))
    with pytest.raises(ImageError, match=r"limit.* 80,000,000"):
        read_image(tmp_path / "a.png")


def test_volumes_are_refused(tmp_path):
    stack = np.stack([TWELVE] * 5)
    tifffile.imwrite(tmp_path / "a.tif", stack)
    (tmp_path / "a.nii.gz").write_bytes(b"volume")
    for path in (tmp_path / "a.tif", write_dicom(tmp_path / "a.dcm", stack), tmp_path / "a.nii.gz"):
        with pytest.raises(ImageError, match="volume"):
            read_image(path)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_dicom_without_a_suffix(tmp_path, syntax):
    close(write_dicom(tmp_path / "IM1", TWELVE, bits=12, syntax=syntax), LEVELS)


@pytest.mark.parametrize("pixels", [GREY, TWELVE])
def test_monochrome1_is_inverted(tmp_path, pixels):
    close(write_dicom(tmp_path / "a", pixels, "MONOCHROME1"), 1 - LEVELS)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_window_agrees_with_pydicom(tmp_path, function):
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -1024, "WindowCenter": [40, 0], "WindowWidth": [400, 9]}
    scan = pydicom.dcmread(write_dicom(tmp_path / "a", TWELVE, bits=12, VOILUTFunction=function, **tags))
    shown = pydicom.pixels.apply_windowing(pydicom.pixels.apply_modality_lut(TWELVE, scan), scan)
    close(tmp_path / "a", (shown + 1024) / (4095 * 0.5), levels=0.05)


def test_a_lookup_table_wins_over_the_window(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "OW", (np.linspace(0, 1, 4096) ** 2 * 65535).astype("<u2").tobytes())
    close(write_dicom(tmp_path / "a", TWELVE, VOILUTSequence=[table], WindowCenter=9, WindowWidth=9), LEVELS**2)


@pytest.mark.parametrize("declared", [("SS", -2000), ("US", 63536)])
def test_padding_is_black_and_outside_the_range(tmp_path, declared):
    padded, expected = TWELVE.astype(np.int16), LEVELS.copy()
    padded[-4:], expected[-4:] = -2000, 0
    close(write_dicom(tmp_path / "a", padded, PixelPaddingValue=declared), expected)


def test_ybr_becomes_rgb(tmp_path):
    ybr = np.asarray(Image.fromarray(COLOUR).convert("YCbCr"))
    close(write_dicom(tmp_path / "a", ybr, "YBR_FULL"), COLOUR / 255, levels=3)


@pytest.mark.parametrize("name", ["implicit", "bigendian", "RLE", "jpeg_ls_lossless", "jp2klossless"])
def test_pydicoms_encodings_of_one_slice_agree(name):
    close(SAMPLES / f"MR_small_{name}.dcm", read_image(SAMPLES / "MR_small.dcm"), levels=0)


def test_jpeg_lossless():
    close(SAMPLES / "SC_rgb_jpeg_gdcm.dcm", read_image(SAMPLES / "SC_rgb_rle.dcm"), levels=0)


def lossless_slice(path, harm=bytes):
    """pydicom's signed 16-bit CT slice as JPEG Lossless, with `harm` done to the compressed data."""
    scan = pydicom.dcmread(SAMPLES / "CT_small.dcm")
    data = imagecodecs.jpeg8_encode(scan.pixel_array.view(np.uint16), lossless=True, predictor=1, bitspersample=16)
    scan.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    scan.add_new("PixelData", "OB", pydicom.encaps.encapsulate([harm(bytes(data))]))
    scan.save_as(path)
    return path


def test_a_ct_slice_in_jpeg_lossless_opens_and_damage_to_it_is_refused(tmp_path):
    original = read_image(SAMPLES / "CT_small.dcm")
    close(lossless_slice(tmp_path / "a.dcm"), original, levels=0)
    with pytest.raises(ImageError, match="cut short"):
        read_image(lossless_slice(tmp_path / "a.dcm", lambda data: data[:5000]))
    refused = 0
    for at in range(60):  # No byte of the header may crash the process.
        try:
            read_image(lossless_slice(tmp_path / "a.dcm", lambda data, at=at: data[:at] + b"\x7f" + data[at + 1 :]))
        except ImageError:
            refused += 1
    assert refused > 20


def test_twelve_bit_lossy_jpeg_opens():
    image = read_image(SAMPLES / "JPGExtended.dcm")
    assert image.shape == (1024, 256)
    assert np.corrcoef(image.ravel(), read_image(SAMPLES / "JPEG2000.dcm").ravel())[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_samples_are_shown_or_refused_with_a_cause():
    shown = 0
    for path in SAMPLES.glob("*.dcm"):
        try:
            image = read_image(path)
        except ImageError:
            continue
        assert image.shape[2:] in ((), (3,)) and 0 <= image.min() <= image.max() <= 1, path
        shown += 1
    assert shown >= 45
