"""Runs studies of the probe method as real processes, and checks what every fault must leave true."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from study import Study
from study.base.processes import kill_tree
from study.store.output import Output
from study.tracking import sqlite_files
from tests.support import ROOT, study_command, train_here, write_study

STEPS = 400  # Of one fit: 100 epochs of 4 batches, which last minutes while the probe is slow and a second otherwise.


def _can_unshare():
    return bool(shutil.which("unshare")) and subprocess.run(["unshare", "-nmpf", "true"]).returncode == 0


needs_namespaces = pytest.mark.skipif(not _can_unshare(), reason="making namespaces needs root on Linux")


def wait_for(condition, what, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=60):
        return True


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def write_probe_study(file, images, params=None, **keys):
    shutil.copy(Path(__file__).with_name("probe.py"), file.with_name("probe_method.py"))
    params = {"method": "probe_method:Probe", "backbone": "probe", "epochs": 100} | (params or {})
    return write_study(file, images, params, **{"resources": {"cpus": 1}, **keys})


class Bench:
    """One study, its output folder and its probe."""

    def __init__(self, home, images, params=None, **keys):
        self.home, self.out, self.probe = home, home / "runs", home / "probe"
        self.probe.mkdir()
        (self.probe / "steps").touch()
        self.file = write_probe_study(home / "probed.yaml", images, params, **keys)
        self.store, self.folder = Output.at(self.out).store, self.out / "probed"
        self.env = {**os.environ, "PYTHONPATH": str(ROOT), "PROBE": str(self.probe)}

    @contextlib.contextmanager
    def started(self, *options, file=None, prefix=(), env=None):
        command = [*map(str, prefix), *study_command("run", file or self.file, "--out", self.out, *options)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=self.env | (env or {}), cwd=self.home, **pipes) as process:
            try:
                yield process
            finally:
                kill_tree(process)

    def run(self, *options, status=0, **how):
        with self.started(*options, **how) as process:
            return self.ending(process, status)

    def ending(self, process, status=0):
        output = process.communicate()[0]
        logs = "".join(log.read_text()[-3000:] for log in self.folder.glob("*.log"))
        assert process.returncode == status, output + logs
        assert "Traceback" not in output
        return output

    def during(self, process, condition, what):
        """Wait for `condition`, which must come before the process ends."""

        def check():
            assert process.poll() is None, process.stdout.read()
            return condition()

        return wait_for(check, what)

    def steps(self):
        """The process, the GPU and the batch size of every step so far."""
        return [line.split() for line in (self.probe / "steps").read_text().splitlines()]

    def saved_steps(self):
        checkpoints = {key: self.store.checkpoint(key) for key in self.store.keys("checkpoints")}
        return {key: entry.position["step"] for key, entry in checkpoints.items() if entry}

    def undisturbed(self, **overrides):
        study = Study.load(self.file, out=self.home / "undisturbed", overrides=overrides)
        return train_here(study).predictions

    def assert_whole(self):
        """Bit for bit the predictions of an undisturbed run, nothing left over, and a true mirror."""
        assert_same_predictions(pd.read_parquet(self.folder / "predictions.parquet"), self.undisturbed())
        assert not self.store.keys("checkpoints") | self.store.keys("progress")
        assert not list(self.out.rglob("*.partial"))
        assert_mirrored(self.folder)


def assert_same_predictions(found, expected):
    assert found[["trial", "image"]].to_numpy().tolist() == expected[["trial", "image"]].to_numpy().tolist()
    np.testing.assert_array_equal(np.stack(found["scores"]), np.stack(expected["scores"]))


def mlflow_runs(folder, uri=None):
    """A client and the study's runs. The database is opened under a new name, since MLflow caches connections."""
    from mlflow import MlflowClient

    if uri is None:
        copy = folder.parent.parent / f"{time.monotonic_ns()}.db"
        assert sqlite_files.read(folder.parent / "mlflow.db", copy)
        uri = f"sqlite:///{copy}"
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(folder.name)
    return client, client.search_runs([experiment.experiment_id]) if experiment else []


def assert_mirrored(folder, uri=None, epochs=100):
    client, runs = mlflow_runs(folder, uri)
    trials = pd.read_parquet(folder / "trials.parquet")
    trial_runs = [run for run in runs if run.data.tags.get("medsweep.level") == "trial"]
    assert Counter(run.info.run_id for run in trial_runs) == Counter(trials["mlflow_run_id"])
    assert {run.info.status for run in runs} == {"FINISHED"}
    for run in trial_runs:
        for name, steps in [("curve/loss_class", range(1, epochs + 1)), ("test_accuracy", [0])]:
            assert sorted(m.step for m in client.get_metric_history(run.info.run_id, name)) == list(steps)
