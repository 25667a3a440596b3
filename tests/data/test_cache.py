import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from study.base.hashing import digest
from study.data.images import examine, parallel
from study.data.images.raster import ImageError
from tests.data.files import load, save, texture, write_dicom, write_images
from tests.support import ROOT
from trainables.view import View

SMALL, LARGE = View(image_size=8), View(image_size=16)


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "data", [f"{label}/{n}.png" for label in "ab" for n in range(20)])


@pytest.fixture
def decoded(monkeypatch):
    sources, decode = [], examine.decode
    monkeypatch.setattr(examine, "decode", lambda source: sources.append(source) or decode(source))
    return sources


def stored(root, dataset, view):
    return root.parent / "cache" / f"{dataset.pixels[view].key}.npy"


def test_all_sizes_share_one_decoding_and_a_second_load_needs_none(root, decoded):
    first, second = load(root, [SMALL, LARGE]), load(root, [LARGE, SMALL])
    assert len(decoded) == 40 and first.pixels == second.pixels and first.summary == second.summary
    assert first.pixels[LARGE].key == digest(np.load(stored(root, first, LARGE)))


def test_processes_give_what_threads_give(root, monkeypatch):
    (root / "a" / "7.png").write_text("damaged")
    threaded = load(root, [SMALL], skip_faults=True)
    shutil.rmtree(root.parent / "cache")
    monkeypatch.setattr(parallel, "PROCESSES_FROM", 1)
    spread = load(root, [SMALL], skip_faults=True)
    assert (spread.summary, spread.pixels, spread.faults) == (threaded.summary, threaded.pixels, threaded.faults)


def test_the_fingerprint_follows_content_and_labels_alone(root):
    first = load(root, [SMALL]).summary.fingerprint
    assert load(shutil.copytree(root, root.with_name("moved")), [LARGE]).summary.fingerprint == first
    assert load(root, rename={"a": "c"}).summary.fingerprint != first
    status = (root / "a" / "0.png").stat()
    os.utime(save(root / "a" / "0.png", texture(99, 24)), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load(root).summary.fingerprint != first


@pytest.mark.parametrize("pattern", ["*.npy", "*/*.npz"])
@pytest.mark.parametrize("harm", ["delete", "truncate", "overwrite"])
def test_a_damaged_cache_is_rebuilt(root, pattern, harm):
    before = load(root, [SMALL])
    pixels = stored(root, before, SMALL).read_bytes()
    for path in (root.parent / "cache").glob(pattern):
        content, middle = path.read_bytes(), path.stat().st_size // 2
        path.write_bytes(content[:middle] + (b"\x07" * 40 + content[middle + 40 :]) * (harm == "overwrite"))
        if harm == "delete":
            path.unlink()
    after = load(root, [SMALL])
    assert after.summary == before.summary and stored(root, after, SMALL).read_bytes() == pixels


def test_a_passing_failure_is_not_remembered(root, monkeypatch):
    def flaky(source, decode=examine.decode):
        if source.data.endswith("a/3.png"):
            raise ImageError("the drive is away")
        return decode(source)

    with monkeypatch.context() as patch:
        patch.setattr(examine, "decode", flaky)
        assert len(np.load(stored(root, load(root, [SMALL], skip_faults=True), SMALL))) == 39
    assert len(np.load(stored(root, load(root, [SMALL], skip_faults=True), SMALL))) == 40


def test_a_warm_load_opens_no_image_and_imports_nothing_heavy(root):
    write_dicom(root / "a" / "IM1", texture(77))
    load(root, [View(image_size=8, filter="wiener", lung_extraction=True)])
    script = f"""
import sys, pathlib
sys.addaudithook(lambda event, args: event == "open" and {str(root)!r} in str(args[0]) and print(args[0]))
from tests.data.files import load
from trainables.view import View
load(pathlib.Path({str(root)!r}), [View(image_size=8, filter="wiener", lung_extraction=True)])
print({{"scipy", "skimage", "sklearn", "pydicom", "torch"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "set()\n"
