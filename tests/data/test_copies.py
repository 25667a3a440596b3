import itertools
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.copies import KINDS, as_jpeg, read_part
from study.config.sections import DataSpec
from study.data.audit import fingerprints, near_copies
from study.data.audit.near_copies import has_copy, join_copies
from study.data.audit.stills import is_one_still
from study.data.dataset import load_dataset
from study.data.images import parallel
from study.data.images.signatures import LENGTH, signature
from study.data.phantoms.anatomy import ultrasound_clip
from study.store.cache import Cache
from tests.data.files import load, save, texture
from tests.support import ROOT, real_data, write_class_folders


def scan(seed, size=(96, 96)):
    frame = ultrasound_clip("benign", 1, np.random.default_rng(seed))[0]
    return Image.fromarray(levels(255 * frame)).resize(size)


def levels(values):
    return values.clip(0, 255).astype(np.uint8)


def signatures(images):
    return np.array([signature(np.asarray(image)) for image in images])


@pytest.fixture
def sets(tmp_path):
    def search(images, labels=None):
        labels = np.arange(len(images)) % 2 if labels is None else np.array(labels)
        return join_copies(signatures(images), labels, Cache(tmp_path)).tolist()

    return search


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_copy_joins_its_original_and_no_other(sets, kind):
    rng = np.random.default_rng(0)
    originals = [scan(seed, (96 + 8 * seed, 96)) for seed in range(10)]
    found = np.array(sets([*originals, *(as_jpeg(KINDS[kind](image, rng)) for image in originals)]))
    assert (found % 10 == np.arange(20) % 10).all() and (found[10:] < 10).mean() >= 0.9


@pytest.mark.parametrize("turn", Image.Transpose)
def test_a_smooth_picture_is_matched_in_every_orientation_without_keypoints(sets, monkeypatch, turn):
    monkeypatch.setattr("study.data.audit.registration._LEAST_MATCHES", 100)
    assert sets([scan(0), scan(1), ImageOps.invert(scan(0).transpose(turn))]) == [0, 1, 0]


def test_copies_of_copies_are_one_set_though_each_has_nearer_ones(sets):
    poses = [scan(0), scan(0).rotate(12, Image.Resampling.BILINEAR), scan(0).crop((10, 6, 90, 86))]
    assert sets([*(pose.transpose(turn) for pose in poses for turn in Image.Transpose), scan(1)]) == [0] * 21 + [21]


@pytest.mark.parametrize("size", [32, 64, 128])
def test_still_recordings_under_heavy_noise_are_a_set_each(sets, size):
    rng = np.random.default_rng(0)
    scenes = [np.asarray(Image.fromarray(texture(seed)[:20, :20]).resize((size, size))) for seed in range(3)]
    frames = [levels(scene + rng.normal(0, 25, scene.shape)) for scene in scenes for _ in range(8)]
    assert sets(frames) == [0] * 8 + [8] * 8 + [16] * 8


def test_a_recording_that_is_most_of_a_class_is_one_set(sets):
    frames = [levels(0.85 * texture(99) + 0.15 * texture(seed)) for seed in range(20)]
    assert sets([*frames, *map(texture, range(50, 58))], [0] * 22 + [1] * 6) == [0] * 20 + [*range(20, 28)]


@pytest.mark.parametrize("shape", ["disc", "slope"])
def test_noise_on_a_plain_shape_is_no_recording(sets, shape):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-1:1:32j, -1:1:32j]
    ground = {"disc": np.hypot(x, y) < 0.5, "slope": (x + 1) / 2}[shape]
    assert sets([levels(rng.uniform(0, 120, x.shape) + 130 * ground) for _ in range(16)]) == [*range(16)]


def test_fine_textures_on_one_scene_are_not_taken_for_noise():
    rng = np.random.default_rng(0)
    scene = np.asarray(Image.fromarray(texture(0)[:20, :20]).resize((64, 64)))
    grains = (Image.fromarray(rng.standard_normal((32, 32), np.float32)).resize((64, 64)) for _ in range(40))
    images = signatures(levels(scene + 12 * np.asarray(grain)) for grain in grains)
    assert not any(is_one_still(*pair) for pair in itertools.combinations(images, 2))


def test_different_pictures_in_round_fields_stay_apart(sets):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-1:1:112j, -1:1:112j]
    eyes = []
    for number in range(40):
        light = 140 + rng.normal(0, 20) * x + rng.normal(0, 20) * y - 40 * (x**2 + y**2)
        for across, down, gain in rng.uniform([-0.6, -0.6, -25], [0.6, 0.6, 40], (3, 3)):
            light += gain * np.exp(-((x - across) ** 2 + (y - down) ** 2) / 0.015)
        eyes.append(Image.fromarray(levels(light * (np.hypot(x, y) < (0.98, 0.82, 0.82)[number % 3]))).resize((28, 28)))
    assert sets([*eyes, ImageOps.mirror(eyes[7])]) == [*range(40), 7]


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (5, 5), (9, 2000), (700, 401)])
def test_any_shape_has_a_signature_and_blanks_match_nothing(sets, shape):
    rng = np.random.default_rng(0)
    images = [rng.random(shape, np.float32), rng.integers(256, size=shape, dtype=np.uint8)]
    images += [np.full(shape, level, np.uint8) for level in (0, 200)]
    assert signatures(images).shape == (4, LENGTH) and sets(images) == [0, 1, 2, 3]


def test_only_new_images_are_indexed_and_only_their_pairs_verified(sets, monkeypatch):
    images = [image for seed in range(20) for image in (scan(seed), scan(seed).rotate(8))]
    sets(images)
    indexed, index = [], fingerprints.keypoints_of
    monkeypatch.setattr(fingerprints, "keypoints_of", lambda image: indexed.append(image) or index(image))
    verified, verify = [], near_copies.likeness
    monkeypatch.setattr(near_copies, "likeness", lambda pair: verified.append(pair) or verify(pair))
    assert sets([*images, ImageOps.mirror(scan(3))]) == [*np.repeat(range(0, 40, 2), 2), 6]
    assert len(indexed) == 1 <= len(verified) <= 8


def test_damaged_fingerprints_are_made_again(sets, tmp_path):
    images = [scan(0), scan(1), scan(0).rotate(8)]
    sets(images)
    [shard] = tmp_path.rglob("*.shard")
    shard.write_bytes(bytes(100) + shard.read_bytes()[100:])
    assert sets(images) == [0, 1, 0]


def test_worker_processes_find_the_same_sets(sets, monkeypatch):
    for module in (fingerprints, parallel):
        monkeypatch.setattr(module, "PROCESSES_FROM", 5)
    assert sets([*map(scan, range(6)), *(scan(seed).rotate(8) for seed in range(6))]) == [*range(6)] * 2


def test_augmented_copies_are_a_set_each_though_their_originals_are_gone(sets):
    rng = np.random.default_rng(0)

    def augmented(image, mirrored):
        image = ImageOps.mirror(image) if mirrored else image
        image = image.rotate(rng.uniform(-10, 10), Image.Resampling.BILINEAR, translate=tuple(rng.integers(-8, 9, 2)))
        return as_jpeg(image.crop((8, 8, 88, 88)))

    assert sets([augmented(scan(seed), n % 2) for seed in range(5) for n in range(4)]) == [
        *np.repeat(range(0, 20, 4), 4)
    ]


def test_a_crop_is_joined_though_its_white_tissue_now_reaches_the_border(sets):
    def lungs(seed):
        y, x = np.mgrid[-1:1:128j, -1:1:128j]
        inside = np.hypot((abs(x) - 0.35) / 0.28, y / 0.55) < 1
        vessels = np.asarray(Image.fromarray(texture(seed)).resize((128, 128)))
        return Image.fromarray(levels(np.where(inside, 20 + 0.7 * vessels, np.where(np.hypot(x, y) < 0.9, 255, 60))))

    assert sets([lungs(0), lungs(1), lungs(0).crop((14, 18, 112, 114))]) == [0, 1, 0]


def test_a_shared_caption_joins_nothing(sets):
    images = [np.array(scan(seed)) for seed in range(8)]
    for image in images:
        image[:24] = np.tile(texture(99)[:24, :48], 2)
    assert sets(images) == [*range(8)]


def test_copies_are_found_in_another_dataset_but_not_within_one(tmp_path):
    blank = np.zeros((8, 8), np.uint8)
    ours = [scan(0), scan(1).rotate(10), scan(5), scan(5).rotate(5), ImageOps.mirror(scan(2)), blank]
    theirs = [*map(scan, range(4)), blank]
    found = has_copy(signatures(ours), signatures(theirs), Cache(tmp_path))
    assert found.tolist() == [True, True, False, False, True, False]


def test_the_key_leaves_only_exact_copies_together(tmp_path):
    for name, image in {"a/x": scan(0), "a/y": ImageOps.mirror(scan(0)), "b/z": scan(1), "b/w": scan(1)}.items():
        save(tmp_path / "data" / f"{name}.png", np.asarray(image))
    assert [load(tmp_path / "data", near_copies=on).summary.groups for on in (True, False)] == [2, 3]


def test_a_warm_load_does_not_import_opencv(tmp_path):
    load(root := write_class_folders(tmp_path / "data", per_class=3))
    script = (
        "import sys, pathlib, tests.data.files as f; f.load(pathlib.Path(sys.argv[1])); print('cv2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, root], cwd=ROOT, text=True).strip() == "False"


@pytest.mark.slow
def test_different_eyes_stay_apart(tmp_path):
    assert load_dataset(DataSpec(name="-"), real_data("medmnist/retinamnist.npz"), (), tmp_path).summary.groups >= 1450


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chestxray14", "covid_ct", "breast_usg"])
def test_nine_in_ten_copies_of_real_images_are_joined(sets, name):
    rng, (images, labels, _) = np.random.default_rng(0), read_part(real_data(name), "held-out")
    copies = [as_jpeg(alter(image, rng)) for image, alter in zip(images, itertools.cycle(KINDS.values()))]
    originals, copied = np.split(np.array(sets([*images, *copies], np.tile(labels, 2))), 2)
    assert np.mean(originals == copied) >= 0.9 and len(set(originals)) > 0.8 * len(images)
