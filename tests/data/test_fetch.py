import hashlib
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from study.cli.commands.fetch import command
from study.data.fetch import DOWNLOADS, Download, fetch
from study.errors import StudyError
from tests.data.files import load, write_images


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The dataset `tiny`, as a zip file on a loopback server."""
    write_images(tmp_path / "source", ["originals/a/1.png", "originals/b/1.png"])
    shutil.make_archive(tmp_path / "www" / "tiny", "zip", tmp_path / "source")
    checksum = hashlib.sha256((tmp_path / "www" / "tiny.zip").read_bytes()).hexdigest()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        download = Download(f"http://127.0.0.1:{server.server_port}/tiny.zip", f"sha256:{checksum}", "tiny.zip", "")
        monkeypatch.setitem(DOWNLOADS, "tiny", download)
        yield download
        server.shutdown()


def test_a_download_is_unpacked_once_with_progress(served, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("study.base.progress._LOG_SECONDS", -1)
    folder = fetch("tiny", tmp_path / "data")
    assert load(folder).summary.counts == {"a": 1, "b": 1} and "100%" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "www")
    assert fetch("tiny", tmp_path / "data") == folder


def test_a_single_file_joins_its_siblings(served, tmp_path):
    for name in ("one", "two"):
        DOWNLOADS["tiny"] = replace(served, file=f"sets/{name}.npz")
        assert fetch("tiny", tmp_path / "data").read_bytes() == (tmp_path / "www" / "tiny.zip").read_bytes()
    assert sorted(path.name for path in (tmp_path / "data" / "sets").iterdir()) == ["one.npz", "two.npz"]


@pytest.mark.parametrize(("broken", "cause"), [("checksum", "fails its checksum"), ("url", "404")])
def test_a_bad_download_leaves_nothing(served, tmp_path, broken, cause):
    DOWNLOADS["tiny"] = replace(served, **{broken: getattr(served, broken)[:-3] + "000"})
    with pytest.raises(StudyError, match=cause):
        fetch("tiny", tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


def test_other_sets_come_with_directions(tmp_path):
    with pytest.raises(StudyError, match=r"Kaggle.*must hold .*train/"):
        fetch("covidx", tmp_path)
    with pytest.raises(StudyError, match="did you mean 'ultrasound'"):
        fetch("ultrasond", tmp_path)


def test_a_bucket_is_not_taken_for_a_folder():
    with pytest.raises(StudyError, match="on this machine"):
        command("covidx", to="s3://bucket/data")
