"""A dataset that changes costs only its new images, and gives what a fresh cache would."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from study.base.source_code import source_files
from study.data import decoded as decoded_module
from study.data import survey as survey_module
from study.data.images import examine
from study.data.images.preprocess import view_image
from study.data.images.raster import NO_IMAGE
from study.data.readers.image_list import ImageList, Row
from study.data.survey import survey_images
from study.store import shards
from study.store.cache import Cache
from tests.data.files import manifest, save, texture, write_dicom, write_images
from tests.data.test_decode import SAMPLES
from tests.support import ROOT
from trainables.view import View

SMALL, LARGE = View(image_size=8), View(image_size=16)


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "data", [f"{n:02}.png" for n in range(12)])


@pytest.fixture
def decoded(monkeypatch):
    sources, decode = [], examine.decode
    monkeypatch.setattr(examine, "decode", lambda source: sources.append(source) or decode(source))
    return sources


def listing(root):
    return ImageList("files", root, [Row(path.name, "a") for path in sorted(root.iterdir())])


def surveyed(listed, views=(SMALL, LARGE), cache="cache"):
    survey, faults, pixels = survey_images(listed, views, Cache(listed.root.parent / cache))
    return {name: column.tolist() for name, column in vars(survey).items()}, faults, pixels


def cost(listed, decoded, views=(SMALL, LARGE)):
    """How many images a load decodes. Its result must be that of an empty cache."""
    decoded.clear()
    result, count = surveyed(listed, views), len(decoded)
    shutil.rmtree(listed.root.parent / "fresh", ignore_errors=True)
    assert result == surveyed(listed, views, "fresh")
    for view, pixels in result[2].items():
        stored = np.load(listed.root.parent / "cache" / f"{pixels.key}.npy")
        expected = [view_image(source, view, pixels.channels) for source in listed.sources()]
        np.testing.assert_array_equal(stored, expected)
    return count


def test_only_new_content_is_decoded(root, decoded):
    assert cost(listing(root), decoded) == 12
    first = {path: path.read_bytes() for path in root.parent.glob("cache/*/*.shard")}
    save(root / "05b.png", np.dstack([texture(50), texture(51), texture(52)]))
    assert cost(listing(root), decoded) == 1
    save(root / "03.png", texture(53))
    assert cost(listing(root), decoded) == 1
    (root / "05b.png").unlink()
    (root / "00.png").rename(root / "99.png")
    (root / "01.png").touch()
    shutil.copy(root / "02.png", root / "98.png")
    assert cost(listing(root), decoded) == 0
    assert cost(listing(root.rename(root.with_name("moved"))), decoded) == 0
    assert len(first) == 5 and all(path.read_bytes() == content for path, content in first.items())


def test_unchanged_files_are_not_even_hashed(root, monkeypatch):
    surveyed(listing(root))
    hashed, file_digest = set(), examine.file_digest
    monkeypatch.setattr(examine, "file_digest", lambda path: hashed.add(path.name) or file_digest(path))
    save(root / "new.png", texture(50))
    surveyed(listing(root))
    assert hashed == {"new.png"}


def test_a_new_view_stores_its_pixels_alone(root, decoded):
    surveyed(listing(root), [SMALL])
    assert cost(listing(root), decoded) == 12
    assert len(list(root.parent.glob("cache/*/*.shard"))) == 5


def test_only_new_boxes_are_decoded(root, decoded):
    listed = listing(root)
    boxed = [row._replace(box=(0, 0, 20, 20)) for row in listed.entries]
    surveyed(replace(listed, entries=boxed))
    assert cost(replace(listed, entries=[*boxed, boxed[0]._replace(box=(4, 4, 24, 24))]), decoded) == 1


def test_only_an_archives_new_images_are_decoded(tmp_path, decoded):
    for seeds, expected in (([0, 1, 2, 3], 4), ([3, 9, 1, 0], 1)):
        images = np.stack([texture(seed, 28) for seed in seeds])
        np.savez(tmp_path / "a.npz", train_images=images, train_labels=np.arange(4) % 2)
        assert cost(manifest(tmp_path / "a.npz"), decoded) == expected


def test_other_code_decodes_again(root, decoded, monkeypatch):
    assert "study.data.images.signatures" in source_files(decoded_module.__name__)
    surveyed(listing(root))
    for module in (decoded_module, survey_module):
        monkeypatch.setattr(module, "code_digest", lambda name: "other")
    assert cost(listing(root), decoded) == 12


@pytest.mark.parametrize("harm", ["delete", "empty", "truncate", "record", "index", "footer"])
def test_a_damaged_shard_of_any_kind_is_made_again(root, decoded, harm):
    surveyed(listing(root))
    for number, path in enumerate(sorted(root.parent.glob("cache/*/*.shard"))):
        content = bytearray(path.read_bytes())
        content[{"record": 5, "index": -150, "footer": -7}.get(harm, 0)] ^= 0xFF
        path.write_bytes(content[: {"empty": 0, "truncate": 200}.get(harm)])
        if harm == "delete":
            path.unlink()
        save(root / f"new{number}.png", texture(50 + number))
        cost(listing(root), decoded)
    save(root / "last.png", texture(60))
    assert cost(listing(root), decoded) == 1


def test_damage_costs_only_the_shards_that_have_it(root, decoded, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    surveyed(listing(root))
    for path in sorted(root.parent.glob("cache/*/*.shard"), key=lambda path: path.stat().st_size)[-2:]:
        content = path.read_bytes()
        path.write_bytes(bytes([content[0] ^ 1]) + content[1:])
    save(root / "new.png", texture(50))
    assert cost(listing(root), decoded) == 3


def test_damaged_arrays_are_put_together_again_without_decoding(root, decoded):
    surveyed(listing(root))
    for path in root.parent.glob("cache/**/*.npy"):
        os.truncate(path, 200)
    assert cost(listing(root), decoded) == 0


def test_a_killed_decoding_resumes(root, decoded):
    script = f"""
import os, pathlib
from study.data import decoded
from study.store import shards
from tests.data.test_incremental import listing, surveyed

def until_killed(results, *_):
    for count, result in enumerate(results):
        if count == 8:
            os.kill(os.getpid(), 9)
        yield result

shards.SHARD_SECONDS = 0
decoded.tracked = until_killed
surveyed(listing(pathlib.Path({str(root)!r})))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -9
    assert cost(listing(root), decoded) == 4


def test_runs_that_start_together_decode_once(root, decoded):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(surveyed, [listing(root)] * 3)
    assert len(decoded) == 12 and others == [first, first]


def test_a_file_that_changes_while_it_is_read_is_not_kept(root, decoded, monkeypatch):
    def overwritten(source, decode=examine.decode):
        raster = decode(source)
        if source.data.endswith("03.png"):
            save(root / "03.png", texture(50))
        return raster

    with monkeypatch.context() as patch:
        patch.setattr(examine, "decode", overwritten)
        assert surveyed(listing(root))[1] == {3: "it changed while it was being read"}
    assert cost(listing(root), decoded) == 1


def test_a_warm_load_tries_damaged_files_again_and_not_those_without_an_image(root, decoded):
    shutil.copy(SAMPLES / "test-SR.dcm", root / "report.dcm")
    (root / "spoilt.png").write_text("damaged")
    first = surveyed(listing(root))
    decoded.clear()
    assert surveyed(listing(root)) == first and first[1][12] == NO_IMAGE
    assert [source.data for source in decoded] == [f"{root}/spoilt.png"]


def test_a_dataset_may_have_no_readable_image(root):
    listed = ImageList("files", root, [Row("missing.png", "a")])
    for _ in range(2):
        columns, faults, _ = surveyed(listed)
        assert columns["signature"] == [] and list(faults) == [0]


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        ([], [False, True, False]),
        ([{}], [False, True, False]),
        ([{"window": "brain"}], [True, True, False]),
        ([{}, {"window": "brain"}], [True, True, False]),
        ([{"window": "brain", "resize": "pad"}], [True, True, False]),
        ([{"window": "brain", "filter": "wiener"}], [True, True, False]),
        ([{"window": "bone", "resize": "pad", "filter": "wiener"}], [False, True, False]),
        ([{"border": 0.3}], [False, True, True]),
        ([{"lung_extraction": True}], [True, True, True]),
    ],
)
def test_blank_is_what_the_network_would_see(tmp_path, views, expected):
    root = tmp_path / "data"
    write_dicom(root / "dense", np.arange(200, 968, dtype=np.uint16).reshape(24, 32))
    save(root / "red.png", np.full((24, 32, 3), (200, 0, 0), np.uint8))
    save(root / "stripe.png", np.pad(np.full((2, 32), 200, np.uint8), ((0, 22), (0, 0))))
    for _ in range(2):
        assert surveyed(listing(root), [replace(LARGE, **view) for view in views])[0]["blank"] == expected
