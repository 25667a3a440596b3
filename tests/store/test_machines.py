"""Machines that share a bucket. Each has a cache folder of its own."""

import shutil
import threading

import pytest

from study import Study
from study.errors import StudyError
from study.runner.clean import clean
from study.search.journal import Journal
from study.store import locks
from study.store.output import Output, StudyFolder
from tests.execution.harness import wait_for
from tests.store.local_runs import LocalDriver, contents, write_small_study


@pytest.fixture
def machine(bucket, tmp_path, monkeypatch):
    """Moves the test to the machine of this name, and gives the study's folder there."""

    def use(name):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
        folder = StudyFolder(Output.at(f"s3://{bucket.name}/runs"), "s")
        folder.path.mkdir(parents=True, exist_ok=True)
        return folder

    return use


def write(folder, **files):
    for name, text in files.items():
        (folder.path / name).write_text(text)


def test_older_files_never_replace_newer_ones_and_withdrawn_ones_go(machine, bucket):
    a, b = machine("a"), machine("b")
    write(a, summary="1", failures="1")
    a.publish(), b.fetch()
    bucket.put_object(Key="runs/s/notes", Body=b"mine")
    (b.path / "failures").unlink()
    write(b, summary="2")
    b.fetch(), b.publish()
    with pytest.raises(StudyError, match="Another machine has changed"):
        a.publish()
    a.fetch()
    assert contents(a.path) == {"summary": b"2", "notes": b"mine"}


def test_a_folder_of_format_1_is_fetched_whole_and_then_kept_in_step(machine, bucket):
    for name in ("summary", "failures"):
        bucket.put_object(Key=f"runs/s/{name}", Body=b"1")
    a, b = machine("a"), machine("b")
    a.fetch()
    (a.path / "failures").unlink()
    a.fetch(), a.publish(), b.fetch()
    assert contents(b.path) == {"summary": b"1"}


def test_a_machine_waits_for_a_study_that_runs_elsewhere(machine, monkeypatch):
    monkeypatch.setattr(locks, "_RETRY_SECONDS", 0.05)
    a, b = machine("a"), machine("b")
    waiting, order = threading.Event(), []

    def second():
        with b.running(waiting.set):
            order.append("b")

    thread = threading.Thread(target=second)
    with a.running(pytest.fail):
        assert b.is_running()
        thread.start()
        assert waiting.wait(60)
        order.append("a")
    thread.join()
    assert order == ["a", "b"]


@pytest.mark.slow
@pytest.mark.usefixtures("quick")
def test_a_search_outlives_its_machine_and_is_not_cut_short_by_an_older_command(machine, images, tmp_path, monkeypatch):
    search = {"space": {"lr": {"low": 1e-4, "high": 1e-1}}, "trials": 2, "confirm": 1, "stop_early": False}
    file = write_small_study(tmp_path / "s.yaml", images, search=search)

    def run(name, trials):
        out = machine(name).output.location
        return Study.load(file, out=out, overrides={"search.trials": trials}).run(quiet=True)

    def published():
        onlooker.fetch()
        return [attempt for attempt in Journal.load(onlooker).attempts if attempt.status == "finished"]

    def lost_after_one_trial(driver, busy=LocalDriver.busy):
        busy(driver)
        wait_for(published, "the trial to be published", 60)
        raise KeyboardInterrupt

    onlooker = machine("onlooker")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalDriver, "busy", lost_after_one_trial)
        run("lost", 2)
    shutil.rmtree(tmp_path / "lost")
    [first] = published()
    assert not [entry for entry in clean(onlooker.output, dry_run=True) if entry.kind != "splits"]
    run("a", 2), run("b", 5), run("a", 2)
    assert published()[0] == first and len(published()) == 5
    clean(onlooker.output, dry_run=False, drop_earlier=True)
    assert {attempt.fit for attempt in published()} <= onlooker.output.store.keys("records")
