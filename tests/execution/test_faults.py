"""After each fault the same command finishes the study, with the predictions of an undisturbed run."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from study.base.processes import kill_tree
from tests.execution.harness import (
    STEPS,
    Bench,
    answers,
    assert_mirrored,
    assert_same_predictions,
    is_alive,
    mlflow_runs,
    needs_namespaces,
    wait_for,
)

pytestmark = pytest.mark.slow


def damage(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def test_workers_that_die_are_replaced_and_a_deleted_database_is_rebuilt_within_one_run(tmp_path, images):
    bench = Bench(tmp_path, images, repeats=1)
    (bench.probe / "slow").touch()
    with bench.started() as run:

        def saves_new_work():
            before = sum(bench.saved_steps().values())
            bench.during(run, lambda: sum(bench.saved_steps().values()) > before, "a checkpoint")

        def is_replaced_after(fault):
            worker = int(bench.steps()[-1][0])
            fault(worker)
            bench.during(run, lambda: int(bench.steps()[-1][0]) != worker, "a fresh process")
            saves_new_work()

        saves_new_work()
        is_replaced_after(lambda worker: os.kill(worker, signal.SIGKILL))
        is_replaced_after(lambda _: (bench.probe / "die-while-saving").touch())
        assert list(bench.out.glob("store/checkpoints/.*.partial"))
        is_replaced_after(lambda _: (bench.probe / "run-out-of-memory").touch())

        def has_live_curves():
            return any(r.info.status == "RUNNING" and "curve/loss_class" in r.data.metrics for r in live_runs(bench))

        bench.during(run, has_live_curves, "a running trial in MLflow")
        (bench.out / "mlflow.db").unlink()
        (bench.probe / "slow").unlink()
        bench.ending(run)
    pids = [pid for pid, *_ in bench.steps()]
    last_process_began, record = pids.index(pids[-1]), bench.store.record(*bench.store.keys("records"))
    assert len(bench.steps()) == last_process_began + STEPS - record.resumed_at
    assert record.resumed_at > 0
    bench.assert_whole()


def live_runs(bench):
    return mlflow_runs(bench.folder)[1] if (bench.folder / "mlflow.json").exists() else []


def test_a_run_that_is_signalled_leaves_no_process_and_goes_on_from_its_checkpoints(tmp_path, images):
    bench = Bench(tmp_path, images)
    (bench.probe / "slow").touch()
    for number, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]:
        before = bench.saved_steps()
        with bench.started() as run:

            def all_have_saved(before=before):
                return sum(step > before.get(key, 0) for key, step in bench.saved_steps().items()) == 2

            bench.during(run, all_have_saved, "new checkpoints")
            family = psutil.Process(run.pid).children(recursive=True)
            run.send_signal(number)
            bench.ending(run, status)
            wait_for(lambda family=family: not any(map(is_alive, family)), "every process to end")
        assert {run.info.status for run in live_runs(bench)} == {"KILLED"}

    (bench.probe / "slow").unlink()
    (damaged, _), (_, saved) = bench.saved_steps().items()
    damage(bench.out / "store" / "checkpoints" / f"{damaged}.npz")
    taken = len(bench.steps())
    bench.run()
    assert len(bench.steps()) - taken == 2 * STEPS - saved
    bench.assert_whole()


def test_a_run_that_is_killed_while_decoding_leaves_no_pixels_behind(tmp_path, images):
    bench = Bench(tmp_path, images, repeats=1)
    script = """
import os, sys
from study import Study
from study.data.images.pixels import PixelWriter

PixelWriter.finish = lambda *_: os.kill(os.getpid(), 9)
Study.load(sys.argv[1]).run()
"""
    assert subprocess.run([sys.executable, "-c", script, bench.file], cwd=tmp_path, env=bench.env).returncode == -9
    assert list(bench.out.glob("store/pixels/.*.partial"))
    bench.run()
    bench.assert_whole()


def test_damaged_files_and_a_deleted_experiment_are_made_again(tmp_path, images):
    from mlflow import MlflowClient

    bench = Bench(tmp_path, images, repeats=3)
    bench.undisturbed()
    shutil.copytree(tmp_path / "undisturbed" / "store", bench.out / "store")
    assert "3 cached" in bench.run()
    first, second, _ = bench.store.keys("records")
    damage(bench.out / "store" / "records" / f"{first}.npz")
    os.truncate(bench.out / "store" / "weights" / f"{second}.npz", 100)
    damage(bench.store.pixel_cache / f"{bench.store.record(second).fit['pixels']}.npy")
    client = MlflowClient(f"sqlite:///{bench.out / 'mlflow.db'}")
    client.delete_experiment(client.get_experiment_by_name("probed").experiment_id)
    assert "1 cached" in bench.run()
    assert len(bench.steps()) == 2 * STEPS
    bench.assert_whole()


@needs_namespaces
def test_a_full_disk_ends_the_run_with_one_sentence_and_loses_no_checkpoint(tmp_path, images):
    bench = Bench(tmp_path, images, repeats=1)
    bench.out.mkdir()
    (bench.probe / "slow").touch()
    mount = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=20m none "$0" && echo && exec cat', bench.out]
    with subprocess.Popen(mount, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside, disk = ["nsenter", "-m", "-t", holder.pid], Path(f"/proc/{holder.pid}/root{bench.out}")
        with bench.started(prefix=inside) as run:
            bench.during(run, lambda: list(disk.glob("store/checkpoints/*.npz")), "a checkpoint")
            while run.poll() is None:
                subprocess.run(["sh", "-c", 'cat /dev/zero >> "$0"; sleep 0.5', disk / "filler"], capture_output=True)
            assert "The disk is full" in bench.ending(run, 2)
        (disk / "filler").unlink()
        (bench.probe / "slow").unlink()
        taken = len(bench.steps())
        bench.run(prefix=inside)
        assert len(bench.steps()) - taken < STEPS
        shutil.copytree(disk, bench.out, dirs_exist_ok=True)
    bench.assert_whole()


def test_a_hanging_server_holds_up_no_training_and_is_caught_up_later(tmp_path, images):
    bench = Bench(tmp_path, images)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
        assert "MLflow is behind" in bench.run(env=env)
    options = f"--backend-store-uri sqlite:///server.db --workers 1 --host 127.0.0.1 --port {port}".split()
    light = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen([sys.executable, "-m", "mlflow", "server", *options], cwd=tmp_path, env=light)
    try:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"), "MLflow")
        assert "MLflow is behind" not in bench.run(env=env)
        assert len(bench.steps()) == 2 * STEPS
        assert_mirrored(bench.folder, env["MLFLOW_TRACKING_URI"])
    finally:
        kill_tree(server)


def test_two_studies_and_a_second_run_of_one_share_an_output_folder(tmp_path, images):
    bench = Bench(tmp_path, images, repeats=1)
    twin = shutil.copy(bench.file, tmp_path / "twin.yaml")
    (bench.probe / "slow").touch()
    with bench.started() as first, bench.started(file=twin) as other:
        bench.during(first, lambda: len({pid for pid, *_ in bench.steps()}) == 2, "both to train the same fit")
        with bench.started() as second:
            assert "Waiting for another run" in second.stdout.readline()
            (bench.probe / "slow").unlink()
            bench.ending(first), bench.ending(other)
            assert "1 cached" in bench.ending(second)
    bench.assert_whole()
    assert_mirrored(bench.out / "twin")
    assert_same_predictions(pd.read_parquet(bench.out / "twin" / "predictions.parquet"), bench.undisturbed())
