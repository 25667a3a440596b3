"""DICOM files whose tags are wrong, empty or unusual, against what a viewer shows."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

from study import read_image
from study.data.images.decode import read_raster
from study.data.images.raster import NO_IMAGE, ImageError
from tests.data.files import write_dicom
from tests.data.test_decode import SAMPLES, close

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
STEPS, LEVELS = RAMP.ravel(), RAMP / 4095
ROW, COLUMN = np.indices(RAMP.shape) + 1
WHOLE = {"WindowCenter": 2048, "WindowWidth": 4096}


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def table(bits, entries, first=0, vr="OW"):
    dataset = pydicom.Dataset()
    dataset.add_new("LUTDescriptor", "US", [len(entries) % 65536, first, bits])
    dataset.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else np.frombuffer(entries, "<u2").tolist())
    return [dataset]


def with_text(path, **texts):
    """Writes values that pydicom would refuse."""
    scan = pydicom.dcmread(path)
    for name, text in texts.items():
        tag = pydicom.tag.Tag(name)
        scan[tag] = pydicom.dataelem.RawDataElement(tag, "DS", len(text), text.encode(), 0, False, True)
    scan.save_as(path)
    return path


@pytest.mark.parametrize("vr", ["OW", "US"])
@pytest.mark.parametrize("declared", [8, 9, 12, 16])
@pytest.mark.parametrize(("used", "dtype"), [(8, "u1"), (8, "<u2"), (10, "<u2"), (15, "<u2"), (16, "<u2")])
def test_a_tables_data_decides_its_depth(tmp_path, vr, declared, used, dtype):
    entries = (LEVELS.ravel() ** 2 * (2**used - 1)).round().astype(dtype)
    close(write_dicom(tmp_path / "a", RAMP, VOILUTSequence=table(declared, entries, vr=vr)), LEVELS**2)


def test_a_table_that_is_dim_by_design_stays_dim(tmp_path):
    close(write_dicom(tmp_path / "a", RAMP, VOILUTSequence=table(16, STEPS * 6)), RAMP * 6 / 65535)


def test_a_table_may_start_below_zero_or_have_65536_entries(tmp_path):
    shifted = {"RescaleSlope": 1, "RescaleIntercept": -1024}
    close(write_dicom(tmp_path / "a", RAMP, VOILUTSequence=table(12, STEPS[::-1], 64512), **shifted), 1 - LEVELS)
    falling = np.arange(65536, dtype="<u2")[::-1]
    close(write_dicom(tmp_path / "b", RAMP * 16, VOILUTSequence=table(16, falling)), 1 - LEVELS)


@pytest.mark.parametrize(("bits", "entries"), [(12, STEPS[::-1]), (8, (STEPS // 16).astype("u1")), (8, STEPS * 2)])
def test_a_modality_table_gives_the_units(tmp_path, bits, entries):
    path = write_dicom(tmp_path / "a", RAMP, ModalityLUTSequence=table(bits, entries))
    np.testing.assert_array_equal(read_raster(path).values.ravel(), entries)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("bits", "scale", "size"), [(8, 1, 1), (8, 1, 2), (16, 1, 2), (8, 257, 2), (16, 256, 2)])
def test_palettes(tmp_path, order, bits, scale, size):
    steps = np.arange(256)
    colours = np.stack([steps, steps[::-1], steps // 2], axis=1)
    scan = pydicom.dcmread(write_dicom(tmp_path / "a", (RAMP // 16).astype(np.uint8), "PALETTE COLOR"))
    for name, channel in zip(("Red", "Green", "Blue"), colours.T * scale, strict=True):
        words = channel.astype(f"<u{size}").view("<u2").astype(f"{order}u2")
        scan.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        scan.add_new(f"{name}PaletteColorLookupTableData", "OW", words.tobytes())
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian if order == ">" else uid.ExplicitVRLittleEndian
    pydicom.dcmwrite(tmp_path / "b", scan)
    close(tmp_path / "b", colours[RAMP // 16] / 255, levels=1.1)


@pytest.mark.parametrize("name", ["hotiron", "winter"])
def test_plain_and_segmented_palettes_agree_with_pydicom(tmp_path, name):
    palette = pydicom.dcmread(SAMPLES.parent / "palettes" / f"{name}.dcm")
    tags = {tag.keyword: (tag.VR, tag.value) for tag in palette if "PaletteColorLookupTableD" in tag.keyword}
    stored = (RAMP // 16).astype(np.uint8)
    expected = pydicom.pixels.apply_color_lut(stored, palette) / 255
    close(write_dicom(tmp_path / "a", stored, "PALETTE COLOR", **tags), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "window", ["NaN /NaN ", "/40", "40/", "40/00", "40/-8", "40/inf ", "none/40,5", "-900/40", "9000/40", "40/1e12"]
)
def test_an_unusable_window_gives_way_to_the_range(tmp_path, window):
    centre, width = window.split("/")
    close(with_text(write_dicom(tmp_path / "a", RAMP), WindowCenter=centre, WindowWidth=width), LEVELS)


def test_a_window_between_the_background_and_the_anatomy_is_unusable(tmp_path):
    stored = np.where(ROW > 8, RAMP + 20000, 0).astype(np.uint16)
    close(write_dicom(tmp_path / "a", stored, **WHOLE), stored / stored.max())


@pytest.mark.parametrize("tables", [[], [pydicom.Dataset()], table(12, STEPS, first=9000)])
def test_the_first_usable_table_or_window_is_taken(tmp_path, tables):
    tags = {"VOILUTSequence": tables, "WindowCenter": [-500, 1024], "WindowWidth": [10, 2048]}
    close(write_dicom(tmp_path / "a", RAMP, **tags), (RAMP / 2047).clip(0, 1))


def test_a_window_that_shows_a_single_spot_is_kept(tmp_path):
    stored = RAMP // 8
    stored[5, 5] = 3000
    close(write_dicom(tmp_path / "a", stored, WindowCenter=3000.5, WindowWidth=201), (stored == 3000) / 2)


@pytest.mark.parametrize("width", [0.5, 1, 1.5])
def test_a_narrow_window_on_fractions_is_a_ramp(tmp_path, width):
    tags = {"RescaleSlope": 0.0005, "RescaleIntercept": 0, "WindowCenter": width / 2, "WindowWidth": width}
    close(write_dicom(tmp_path / "a", RAMP, **tags), (RAMP * 0.0005 / width).clip(0, 1))


def test_a_width_of_one_on_whole_numbers_is_a_threshold(tmp_path):
    close(write_dicom(tmp_path / "a", RAMP, WindowCenter=1000, WindowWidth=1), RAMP >= 1000)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("slope", "intercept", "expected"),
    [("", "", (1, 0)), ("", "-8", (1, -8)), ("2 ", "", (2, 0)), ("0 ", "-8", (1, -8)), ("NaN ", "none", (1, 0))],
)
def test_an_unusable_rescale_tag_is_neutral(tmp_path, slope, intercept, expected):
    path = with_text(write_dicom(tmp_path / "a", RAMP), RescaleSlope=slope, RescaleIntercept=intercept)
    np.testing.assert_array_equal(read_raster(path).values, RAMP.astype(int) * expected[0] + expected[1])


@pytest.mark.parametrize(
    ("tags", "power"),
    [
        ({"SOPClassUID": uid.XRayAngiographicImageStorage, "PixelIntensityRelationship": "LOG"}, 1),
        ({"SOPClassUID": uid.XRayRadiofluoroscopicImageStorage, "PixelIntensityRelationship": "DISP"}, 1),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "XA", "PixelIntensityRelationship": "LOG"}, 1),
        ({"SOPClassUID": uid.ComputedRadiographyImageStorage, "PixelIntensityRelationship": "LOG"}, 3),
    ],
)
def test_an_angiograms_modality_table_is_not_for_display(tmp_path, tags, power):
    to_linear = table(16, (LEVELS.ravel() ** 3 * 4095).round().astype("<u2"))
    close(write_dicom(tmp_path / "a", RAMP, ModalityLUTSequence=to_linear, **WHOLE, **tags), LEVELS**power)


RECTANGLE = {
    "ShutterShape": "RECTANGULAR",
    "ShutterLeftVerticalEdge": 5,
    "ShutterRightVerticalEdge": 40,
    "ShutterUpperHorizontalEdge": 10,
    "ShutterLowerHorizontalEdge": 60,
}
CIRCLE = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [30, 36], "RadiusOfCircularShutter": 20}
IN_RECTANGLE = np.isin(COLUMN, range(5, 41)) & np.isin(ROW, range(10, 61))
IN_CIRCLE = np.hypot(ROW - 30, COLUMN - 36) <= 20


@pytest.mark.parametrize(
    ("tags", "visible"),
    [
        (RECTANGLE, IN_RECTANGLE),
        (CIRCLE, IN_CIRCLE),
        (CIRCLE | {"PixelAspectRatio": [2, 1]}, np.hypot(2 * (ROW - 30), COLUMN - 36) <= 20),
        (RECTANGLE | CIRCLE | {"ShutterShape": ["CIRCULAR", "RECTANGULAR"]}, IN_RECTANGLE & IN_CIRCLE),
        ({"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 1, 1, 64, 64, 64]}, COLUMN >= ROW),
        ({"SharedFunctionalGroupsSequence": [item(FrameDisplayShutterSequence=[item(**CIRCLE)])]}, IN_CIRCLE),
        (dict.fromkeys(RECTANGLE, 0) | {"ShutterShape": "RECTANGULAR"}, True),
        ({"ShutterShape": ["RECTANGULAR", "CIRCULAR", "POLYGONAL"]}, True),
    ],
)
def test_shutters(tmp_path, tags, visible):
    close(write_dicom(tmp_path / "a", RAMP, "MONOCHROME1", **WHOLE, **tags), (1 - LEVELS) * visible)


def test_a_shutter_has_its_own_level_and_stays_out_of_the_range(tmp_path):
    inside = RAMP[IN_CIRCLE].astype(int)
    expected = np.where(IN_CIRCLE, (RAMP - inside.min()) / np.ptp(inside), 1)
    close(write_dicom(tmp_path / "a", RAMP, ShutterPresentationValue=0xFFFF, **CIRCLE), expected)
    colour = np.dstack([ROW, COLUMN, ROW]).astype(np.uint8)
    close(write_dicom(tmp_path / "b", colour, "RGB", **CIRCLE), colour / 255 * IN_CIRCLE[..., None])


@pytest.mark.parametrize("name", ["test-SR.dcm", "rtstruct.dcm", "waveform_ecg.dcm", "dicomdirtests/DICOMDIR"])
def test_other_objects_hold_no_image(name):
    with pytest.raises(ImageError, match=NO_IMAGE):
        read_image(SAMPLES / name)


def test_a_spectrum_has_rows_and_still_no_image(tmp_path):
    scan = item(SOPClassUID=uid.MRSpectroscopyStorage, SOPInstanceUID="1.2.3", Rows=1, Columns=1)
    scan.save_as(tmp_path / "a", implicit_vr=True, enforce_file_format=True)
    with pytest.raises(ImageError, match=NO_IMAGE):
        read_image(tmp_path / "a")


@pytest.mark.filterwarnings("ignore")
def test_an_image_that_is_cut_anywhere_is_damaged_and_not_another_object(tmp_path):
    whole = write_dicom(tmp_path / "a", RAMP[:2]).read_bytes()
    for length in range(132, len(whole) - 200, 3):
        (tmp_path / "a").write_bytes(whole[:length])
        with pytest.raises(ImageError, match="truncated"):
            read_image(tmp_path / "a")
