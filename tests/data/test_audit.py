import json

import numpy as np
import pytest
from PIL import Image

from study.config.sections import DataSpec, SplitSpec
from study.data.dataset import load_dataset, without_duplicates
from study.data.phantoms.datasets import phantom_data
from study.data.splits import make_split
from tests.data.files import findings, load, save, texture, write_images
from tests.support import cli, real_data, write_class_folders
from trainables.view import View


def two_classes(root, count=20):
    for seed in range(count):
        save(root / "ab"[seed % 2] / f"{seed:02}.png", texture(seed))
    return root


def test_copies_are_grouped_and_reported(tmp_path):
    root = two_classes(tmp_path / "data")
    save(root / "b" / "exact.bmp", texture(0))
    save(root / "a" / "jpeg.jpg", texture(2), quality=40)
    save(root / "a" / "small.png", np.asarray(Image.fromarray(texture(4)).resize((28, 28))))
    save(root / "a" / "bright.png", (255 * (texture(6) / 255) ** 0.6).astype(np.uint8))
    save(root / "a" / "blank.png", np.full((64, 64), 9, np.uint8))
    dataset = load(root)
    counts = {kind: finding.count for kind, finding in findings(dataset).items() if finding.severity == "warning"}
    assert counts == {"blank": 1, "exact_duplicates": 2, "near_duplicates": 6, "conflicting_duplicates": 2}
    assert dataset.summary.groups == 21


def test_images_on_one_template_are_told_apart(tmp_path):
    for seed in range(60):
        save(tmp_path / "data" / "ab"[seed % 2] / f"{seed}.png", texture(99) // 5 * 4 + texture(seed) // 5)
    save(tmp_path / "data" / "a" / "copy.jpg", texture(99) // 5 * 4 + texture(0) // 5, quality=95)
    dataset = load(tmp_path / "data")
    assert dataset.summary.groups == 60


def noisy(image, rng):
    return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("frames", [18, 120])
def test_a_long_recording_is_one_group(tmp_path, frames):
    rng = np.random.default_rng(0)
    for frame in range(frames):
        scene, progress = divmod(frame / 18, 1)
        image = (1 - progress) * texture(100 + int(scene)) + progress * texture(101 + int(scene))
        save(tmp_path / "data" / "a" / f"frame{frame}.png", noisy(image, rng))
    dataset = load(two_classes(tmp_path / "data", 6))
    assert dataset.summary.groups == 7


def test_recordings_on_one_template_are_a_group_each(tmp_path):
    rng = np.random.default_rng(0)
    for clip, frame in np.ndindex(6, 20):
        image = noisy(0.8 * texture(99) + 0.2 * texture(clip), rng)
        save(tmp_path / "data" / "ab"[frame // 10] / f"clip{clip}-{frame}.png", image)
    images = load(tmp_path / "data").cases
    assert images["group"].tolist() == images["image"].str[6].astype(int).tolist()


def test_still_recordings_on_one_template_are_a_group_each_under_any_names(tmp_path):
    rng = np.random.default_rng(0)
    for clip, _ in np.ndindex(6, 20):
        image = noisy(0.8 * texture(99) + 0.2 * texture(clip), rng)
        save(tmp_path / "data" / "ab"[clip % 2] / f"{rng.integers(10**9):09}-{clip}.png", image)
    images = load(tmp_path / "data").cases
    assert images["group"].nunique() == 6 == images.groupby([images["image"].str[-5], "group"]).ngroups


def test_noise_around_one_shape_is_no_recording(tmp_path):
    assert load(write_class_folders(tmp_path / "data", ("a", "b", "c"))).summary.groups == 72


def test_a_class_that_is_one_picture_is_one_group(tmp_path):
    for seed in range(20):
        save(tmp_path / "data" / "a" / f"{seed}.jpg", texture(99), quality=70 + seed)
        save(tmp_path / "data" / "b" / f"{seed}.png", texture(seed))
    assert load(tmp_path / "data").summary.groups == 21


def test_the_public_ultrasound_runs_are_whole_and_the_radiographs_apart(tmp_path):
    images = load_dataset(DataSpec(name="-"), real_data("ultrasound"), (), tmp_path).cases
    runs = (images["image"].str.extract(r"(\d+)")[0].astype(int) - 1) // 5
    assert 45 <= images["group"].nunique() <= 55 and images.groupby(runs)["group"].nunique().max() == 1
    assert load_dataset(DataSpec(name="-"), real_data("radiography"), (), tmp_path).summary.groups == 900


@pytest.mark.parametrize("tell", [None, "source", "size", "format"])
def test_shortcuts(tmp_path, tell):
    rng, lines = np.random.default_rng(0), ["image,label,site"]
    for seed in range(60):
        side = {kind: seed % 2 if kind == tell else rng.integers(2) for kind in ("source", "size", "format")}
        name = f"{seed}.{['png', 'bmp'][side['format']]}"
        save(tmp_path / "data" / name, texture(seed, 30 + 20 * side["size"] + rng.integers(15)))
        lines.append(f"{name},{'ab'[seed % 2]},site {side['source']}")
    (tmp_path / "data" / "labels.csv").write_text("\n".join(lines))
    found = [kind for kind in findings(load(tmp_path / "data")) if kind.startswith("shortcut")]
    assert found == ([f"shortcut_{tell}"] if tell else [])


def test_a_patient_on_two_official_sides_is_reported(tmp_path):
    root = write_images(tmp_path / "data", ["1.png", "2.png", "3.png", "4.png"])
    (root / "labels.csv").write_text("image,label,patient,split\n1,a,p,train\n2,b,p,Test\n3,a,,train\n4,b,,test")
    assert findings(load(root))["split_overlap_patients"].count == 2


def test_pretraining_loses_the_studys_images(tmp_path):
    view, other = View(image_size=16), tmp_path / "other"
    for name, seed in (("c/0.png", 50), ("c/1.png", 3), ("c/2.png", 51), ("d/3.jpg", 4), ("d/4.png", 52)):
        save(other / name, texture(seed))
    whole = load(other, [view])
    kept, finding = without_duplicates(whole, load(two_classes(tmp_path / "data")), tmp_path / "cache")
    assert finding.count == 2 and kept.summary.counts == {"c": 2, "d": 1} and kept.labels.tolist() == [0, 0, 1]
    before, after = (np.load(tmp_path / "cache" / f"{dataset.pixels[view].key}.npy") for dataset in (whole, kept))
    np.testing.assert_array_equal(after, before[[0, 2, 4]])


@pytest.mark.parametrize(
    ("kind", "groups"),
    [("chest", 240), ("ultrasound", 60), ("ct", 170), ("nodule", 160), ("findings", 140), ("pretraining", 150)],
)
def test_phantoms_split_by_their_patients(tmp_path, kind, groups):
    dataset = load_dataset(*phantom_data(kind, tmp_path), (), tmp_path)
    assert 0.95 * groups <= dataset.summary.groups <= groups and dataset.summary.multilabel == (kind == "findings")
    assert len(make_split(dataset, SplitSpec(folds=5), "grouped", 0, 0).test) > dataset.summary.images / 6


def test_damaged_phantoms_are_drawn_again(tmp_path):
    file = next(phantom_data("pretraining", tmp_path)[1].glob("*.png"))
    content = file.read_bytes()
    file.write_bytes(b"")
    phantom_data("pretraining", tmp_path)
    assert file.read_bytes() == content


def test_the_command(tmp_path):
    root = two_classes(tmp_path / "data", 6)
    save(root / "b" / "copy.png", texture(0))
    (root / "a" / "bad.png").write_text("not an image")
    refused = cli("audit", root, cwd=tmp_path)
    assert refused.returncode == 1 and "unreadable file: a/bad.png" in refused.stdout
    passed = cli("audit", root, "--json", "--set", "skip_faults=true", cwd=tmp_path)
    report = json.loads(passed.stdout)
    assert (passed.returncode, report["images"], report["classes"], report["groups"]) == (0, 7, {"a": 3, "b": 4}, 6)
    assert ["a/00.png", "b/copy.png"] in [finding["files"] for finding in report["findings"]]
    assert list(tmp_path.iterdir()) == [root]


def test_data_that_no_split_accepts_fails_the_audit(tmp_path):
    refused = cli("audit", two_classes(tmp_path / "data", 4))
    assert refused.returncode == 1 and "Too few patients or images" in refused.stdout
