import os
import subprocess
import sys

import numpy as np
import pytest

from study import Study
from study import store as store_module
from study.atomic import replacing, sweep
from study.cleaning import clean
from study.errors import StudyError
from study.folder import Output, StudyFolder
from study.remote import local_copy
from study.store import Store
from study.worker import Worker, do_fits, estimated_memory
from tests.execution.harness import write_probe_study
from tests.execution.probe import ProbeConfig
from tests.support import ROOT, train_here
from trainables.lanes import run_in_lanes


@pytest.fixture(scope="module")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_server, tmp_path, monkeypatch):
    import boto3

    variables = {"AWS_ENDPOINT_URL": s3_server, "AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    variables |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "XDG_CACHE_HOME": tmp_path / "head"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return boto3.resource("s3").create_bucket(Bucket=f"b{os.urandom(4).hex()}")


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return f"s3://{request.getfixturevalue('bucket').name}/runs" if request.param == "s3" else str(tmp_path / "runs")


def test_an_entry_is_written_read_listed_and_deleted(out):
    store = Output.at(out).store
    assert (store.read("records", "a"), store.keys("records")) == (None, set())
    size = store.write("records", "a", {"name": "ü"}, {"x/y": np.arange(3)})
    entry = store.read("records", "a")
    assert (entry.facts, entry.arrays["x/y"].tolist()) == ({"name": "ü", "format": 1}, [0, 1, 2])
    assert store.sizes("records") == {"a": size}
    store.delete("records", "a"), store.delete("records", "a")
    assert store.keys("records") == set()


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
        patch.setattr(store_module, "FORMAT", 99)
        Store(tmp_path).write("records", "a", {}, {})
    with pytest.raises(StudyError, match="newer medsweep"):
        Store(tmp_path).read("records", "a")


def test_weights_from_another_attempt_than_the_record_are_never_given(tmp_path):
    store = Store(tmp_path)
    store.write("records", "a", {"stamp": "first"}, {})
    store.write("weights", "a", {"stamp": "second"}, {})
    assert (store.read("weights", "a"), store.keys("weights")) == (None, set())


def test_only_what_dead_writers_left_is_swept(tmp_path):
    code = "import os, sys, pathlib, study.atomic as a\n"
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
    first = Store(head.root).pixels("k")
    inode = first.filename.stat().st_ino
    assert first.tolist() == [0, 1, 2, 3, 4] and "worker" in str(first.filename)
    assert Store(head.root).pixels("k").filename.stat().st_ino == inode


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
    assert {entry.name[:-4] for entry in clean(output, dry_run=True)} >= {dropped.key, dropped.pixels}
    assert dropped.key in store.keys("weights")
    clean(output, dry_run=False)
    assert store.keys("records") == store.keys("weights") == store.keys("pictures") == {kept.key, other.key}
    assert not (store.pixel_cache / f"{dropped.pixels}.npy").exists() and len(store.pixels(kept.pixels)) == 48
    assert clean(output, dry_run=True) == [] and not list(store.pixel_cache.glob("notes-*"))
    assert train("a", image_size=8).key in store.keys("records")


def test_a_fault_of_the_process_is_raised_and_a_fault_of_the_fit_is_recorded(images, tmp_path, monkeypatch):
    file = write_probe_study(tmp_path / "s.yaml", images, {"epochs": 1}, repeats=1, grid={"fails": [True, False]})
    prepared = Study.load(file, out=tmp_path / "runs").prepare()
    store, (bad, good) = prepared.folder.output.store, prepared.plan.fits.values()
    monkeypatch.setenv("PROBE", str(tmp_path))
    (tmp_path / "run-out-of-memory").touch()
    with pytest.raises(RuntimeError, match="out of memory"):
        do_fits(store, [bad, good], 1, device="cpu")
    assert store.read("progress", bad.key).facts["error"] == "ValueError: this cell was told to fail"
    assert store.read("progress", good.key).facts.keys() & {"error", "out_of_memory"} == {"out_of_memory"}


@pytest.mark.parametrize(("room_for", "most"), [(0.5, 1), (2.5, 2)])
def test_no_more_fits_are_live_than_the_memory_holds(images, tmp_path, room_for, most):
    file = write_probe_study(tmp_path / "s.yaml", images, {"epochs": 2}, repeats=4)
    prepared, live = Study.load(file, out=tmp_path / "runs").prepare(), []
    memory = room_for * estimated_memory(ProbeConfig(image_size=16))
    worker = Worker(prepared.folder.output.store, "cpu", 1, lambda _: live.append(len(worker.live)), memory)
    run_in_lanes(map(worker.attempt, prepared.plan.fits.values()), "cpu", 4)
    assert max(live) == most and len(worker.store.keys("records")) == 4
