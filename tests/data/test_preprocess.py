from xml.etree import ElementTree

import numpy as np
import pydicom
import pytest
import scipy.signal
from PIL import Image, ImageDraw

from study.data.images.decode import read_raster
from study.data.images.lungs import lung_mask, otsu_2d, wiener
from study.data.images.preprocess import view_image
from tests.data.files import load, save, texture, write_dicom
from tests.support import real_data
from trainables.view import View


def test_the_window_comes_before_eight_bits(tmp_path):
    units = np.tile(np.arange(16, dtype=np.int16), (16, 1))
    units[0, :2] = -1000, 3000
    path = write_dicom(tmp_path / "a.dcm", units + 1024, RescaleSlope=1, RescaleIntercept=-1024)
    assert view_image(path, View(image_size=16, window="0..15"))[0, 5].tolist() == list(range(0, 256, 17))


@pytest.mark.parametrize("window", ["lungs", "400..-1000", "40"])
def test_a_bad_window_is_refused(window):
    with pytest.raises(ValueError, match="window must be auto, lung"):
        View(window=window)


def test_stretch_pad_crop_and_border(tmp_path):
    wide = np.full((16, 32), 200, np.uint8)
    wide[:, 8:24] = 100
    path = save(tmp_path / "a.png", wide)
    stretched, padded, cropped = (
        view_image(path, View(image_size=16, resize=r))[0] for r in ("stretch", "pad", "crop")
    )
    assert (stretched[:, 0] == 200).all() and (stretched[:, 8] == 100).all()
    assert padded[:, 0].tolist() == [0] * 4 + [200] * 8 + [0] * 4
    assert (cropped == 100).all()
    assert (view_image(path, View(image_size=16, border=0.3)) == 100).all()


@pytest.mark.parametrize("view", [View(image_size=20), View(image_size=20, color="grey", filter="wiener", border=0.1)])
def test_prediction_sees_the_pixels_that_training_saw(tmp_path, view):
    root = tmp_path / "data"
    save(root / "a" / "grey.png", texture(0))
    save(root / "b" / "colour.png", np.dstack([texture(1), texture(2), texture(3)]))
    write_dicom(root / "b" / "scan", texture(4).astype(np.uint16) * 9)
    dataset = load(root, [view])
    pixels = dataset.pixels[view]
    assert pixels.channels == (1 if view.color == "grey" else 3)
    predicted = [view_image(root / image, view, pixels.channels) for image in dataset.cases["image"]]
    np.testing.assert_array_equal(np.load(tmp_path / "cache" / f"{pixels.key}.npy"), predicted)


def test_wiener_is_scipys():
    image = (texture(0) / 255 + np.random.default_rng(0).normal(0, 0.05, (64, 64))).astype(np.float32)
    np.testing.assert_allclose(wiener(image), scipy.signal.wiener(image.astype(float), 3), atol=1e-6)
    assert not wiener(np.zeros((8, 8), np.float32)).any()


def test_otsu_finds_the_best_pair_of_an_exhaustive_search():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(15, 6, (300, 2)), rng.normal(42, 7, (200, 2))]).clip(0, 63).astype(int)

    def scatter(*threshold):
        quadrants = (points[(points <= threshold).all(1)], points[(points > threshold).all(1)])
        return sum(len(q) * ((q.mean(0) - points.mean(0)) ** 2).sum() for q in quadrants if len(q))

    assert scatter(*otsu_2d(*points.T)) == pytest.approx(max(scatter(s, t) for s in range(64) for t in range(64)))


@pytest.mark.parametrize("touching", [False, True])
def test_the_mask_keeps_lungs_and_nodules_alone(touching):
    y, x = np.mgrid[:200, :200]

    def disc(cx, cy, rx, ry):
        return np.hypot((x - cx) / rx, (y - cy) / ry) < 1

    lungs = (disc(64, 95, 31, 48) | disc(136, 95, 31, 48)) & ~disc(100, 95, 20, 25)
    lungs |= touching & disc(100, 62, 25, 2)
    nodules = disc(60, 110, 6, 6) | disc(164, 95, 5, 5)
    image = (disc(100, 95, 88, 70) & ~lungs) | nodules | (y == 185)
    mask = lung_mask((0.1 + 0.6 * image).astype(np.float32))
    assert mask[lungs].mean() > 0.99 and mask[nodules & lungs].mean() > 0.85
    assert not mask[disc(100, 95, 14, 18)].any() and not mask[~disc(100, 95, 80, 62)].any()


def test_an_image_without_a_body_has_no_lungs():
    assert not lung_mask(np.zeros((32, 32), np.float32)).any()


def test_lidc_masks_keep_every_outlined_nodule():
    root, outlines = real_data("lidc"), {}
    for region in (r for file in root.rglob("*.xml") for r in ElementTree.parse(file).iterfind(".//{*}roi")):
        if len(points := [(int(x.text), int(y.text)) for x, y in region.findall("{*}edgeMap")]) > 2:
            outlines.setdefault(region.findtext("{*}imageSOP_UID").strip(), []).append(points)
    slices = {path: outlines.get(pydicom.dcmread(path).SOPInstanceUID) for path in root.rglob("*.dcm")}
    assert sum(map(bool, slices.values())) == 13
    for path in filter(slices.get, slices):
        mask, nodules = lung_mask(read_raster(path).show((-1000, 400))), Image.new("1", (512, 512))
        for points in slices[path]:
            ImageDraw.Draw(nodules).polygon(points, 1)
        assert mask[np.asarray(nodules)].mean() > 0.98
        assert mask[:, :256].mean() > 0.05 and mask[:, 256:].mean() > 0.05 and not mask[430:].any()
        assert view_image(path, View(image_size=32, window="-1024..-600", lung_extraction=True)).any()
