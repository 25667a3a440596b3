import subprocess
import sys

import numpy as np
import pytest

from study import Study
from study.base.atomic import replacing, sweep
from study.errors import StudyError
from study.runner.clean import clean
from study.store import npz
from study.store.entries import Store
from study.store.filesystem import local_copy
from study.store.output import Output, StudyFolder
from study.store.records import Checkpoint, Progress, Record
from tests.execution.harness import write_probe_study
from tests.support import ROOT, train_here


def test_an_entry_is_written_read_listed_and_deleted(out):
    store = Output.at(out).store
    assert (store.read("records", "a"), store.keys("records")) == (None, set())
    size = store.write("records", "a", {"name": "ü"}, {"x/y": np.arange(3)})
    entry = store.read("records", "a")
    assert (entry.metadata, entry.arrays["x/y"].tolist()) == ({"name": "ü"}, [0, 1, 2])
    assert store.sizes("records") == {"a": size}
    store.delete("records", "a"), store.delete("records", "a")
    assert store.keys("records") == set()


def test_what_is_known_of_a_fit_is_read_back_as_it_was_saved(tmp_path):
    store, arrays = Store(tmp_path), {"val": np.arange(3)}
    progress = Progress(history=[{"epoch": 1}], began=5.0, error="diverged")
    record = Record(epoch=3, outputs=arrays, notes={"val": np.ones(2)})
    checkpoint = Checkpoint(position={"step": 7}, arrays=arrays)
    for state in (progress, record, checkpoint):
        store.save("a", state)
    assert (store.progress("a"), store.record("a"), store.checkpoint("a")) == (progress, record, checkpoint)
    found = [store.record("a").outputs, store.record("a").notes, store.checkpoint("a").arrays]
    assert [{name: x.tolist() for name, x in part.items()} for part in found] == [
        {"val": [0, 1, 2]},
        {"val": [1, 1]},
        {"val": [0, 1, 2]},
    ]


@pytest.mark.parametrize("address", ["s3:/bucket/x", "s3://bucket//x", "s3://bucket/run#1", "s3://b/../x", "ftp://b/x"])
def test_a_mistyped_address_is_refused(address):
    with pytest.raises(StudyError, match="An address must look like"):
        Output.at(address)


def test_each_kind_of_bucket_has_a_working_copy_of_its_own():
    azure = "abfs://{}@account.dfs.core.windows.net/runs"
    addresses = ["s3://scans/runs", "gs://scans/runs", azure.format("scans"), azure.format("other")]
    assert len({Output.at(address).path for address in addresses}) == 4
    assert [Output.at(address).store.location for address in addresses] == [f"{a}/store" for a in addresses]


def test_no_damaged_byte_and_no_truncation_gives_a_wrong_entry(tmp_path):
    store, file = Store(tmp_path), tmp_path / "records" / "a.npz"
    store.write("records", "a", {"epoch": 3}, {"val": np.arange(4.0), "test": np.ones(2)})
    good, expected = file.read_bytes(), repr(store.read("records", "a"))
    for place in range(len(good)):
        for data in (good[:place], good[:place] + bytes([good[place] ^ 0x41]) + good[place + 1 :]):
            file.write_bytes(data)
            assert repr(store.read("records", "a")) in ("None", expected)


def test_an_entry_from_a_newer_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(npz, "FORMAT", 99)
        Store(tmp_path).write("records", "a", {}, {})
    with pytest.raises(StudyError, match="newer medsweep"):
        Store(tmp_path).read("records", "a")


def test_weights_from_another_attempt_than_the_record_are_never_given(tmp_path):
    store = Store(tmp_path)
    store.write("records", "a", {"stamp": "first"}, {})
    store.write("weights", "a", {"stamp": "second"}, {})
    assert (store.read("weights", "a"), store.keys("weights")) == (None, set())


def test_only_what_dead_writers_left_is_swept(tmp_path):
    code = "import os, sys, pathlib, study.base.atomic as a\n"
    code += "with a.replacing(pathlib.Path(sys.argv[1])) as p: p.touch(); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "dead.npz"], cwd=ROOT, check=True)
    with replacing(tmp_path / "live.npz") as live:
        live.touch()
        assert len(list(tmp_path.iterdir())) == 2
        sweep(tmp_path)
        assert list(tmp_path.iterdir()) == [live]


def test_pixels_reach_another_node_once(bucket, tmp_path, monkeypatch):
    head = Store(f"s3://{bucket.name}/store")
    head.pixel_cache.mkdir(parents=True)
    np.save(head.pixel_cache / "k.npy", np.arange(5))
    head.share_pixels(["k"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "worker"))
    first = Store(head.location).pixels("k")
    inode = first.filename.stat().st_ino
    assert first.tolist() == [0, 1, 2, 3, 4] and "worker" in str(first.filename)
    assert Store(head.location).pixels("k").filename.stat().st_ino == inode


def test_a_copy_of_remote_data_follows_the_bucket(bucket):
    for name in ("scans/a/1 %20.png", "scans/b/2.png.gz", "scans-other/3.png"):
        bucket.put_object(Key=name, Body=b"one")
    url = f"s3://{bucket.name}/scans"
    assert (local_copy(url) / "b" / "2.png.gz").read_bytes() == b"one"
    bucket.put_object(Key="scans/a/1 %20.png", Body=b"other")
    bucket.Object("scans/b/2.png.gz").delete()
    copy = local_copy(url + "/")
    assert {p.name: p.read_bytes() for p in copy.rglob("*") if p.is_file()} == {"1 %20.png": b"other"}
    assert local_copy(f"{url}-other/3.png").read_bytes() == b"one"
    with pytest.raises(StudyError, match="nothing at"):
        local_copy(url + "-missing")


def test_a_study_is_running_only_while_it_is_held(out):
    folder = StudyFolder(Output.at(out), "held")
    with folder.running(on_wait=pytest.fail):
        assert folder.is_running()
        with pytest.raises(StudyError, match="held is running"):
            clean(folder.output, dry_run=False)
    assert not folder.is_running()


def test_clean_frees_what_no_study_refers_to_and_nothing_else(out, images, tmp_path):
    def train(name, **params):
        file = write_probe_study(tmp_path / f"{name}.yaml", images, {"epochs": 1, **params}, repeats=1)
        results = train_here(Study.load(file, out=out))
        results.folder.publish()
        [fit] = results.plan.fits.values()
        return fit

    dropped, kept, other = train("a", image_size=8), train("a"), train("b", lr=0.1)
    output, store = Output.at(out), Output.at(out).store
    assert clean(output, dry_run=True) == []
    unused = clean(output, dry_run=True, drop_earlier=True)
    assert {entry.name[:-4] for entry in unused} >= {
        dropped.key,
        dropped.pixels,
    }
    assert dropped.key in store.keys("weights")
    clean(output, dry_run=False, drop_earlier=True)
    assert store.keys("records") == store.keys("weights") == store.keys("pictures") == {kept.key, other.key}
    assert not (store.pixel_cache / f"{dropped.pixels}.npy").exists() and len(store.pixels(kept.pixels)) == 48
    assert clean(output, dry_run=True) == [] and not list(store.pixel_cache.glob("notes-*"))
    assert train("a", image_size=8).key in store.keys("records")
