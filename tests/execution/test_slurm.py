"""`--slurm` on a real Slurm of two nodes: a time limit, a cancel, and two jobs at once."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from study import Study
from study.execution.resources import Node, this_machine
from study.execution.slurm.allocation import other_nodes
from study.runner.clean import clean
from study.runner.prefetch import prefetch
from study.store.result_files import QUEUED
from tests.execution import harness
from tests.execution.slurm_site import SITE, slurm, start_site
from tests.support import ROOT, write_study

BOTH_NODES = ("--slurm", "-N", "2", "--cpus-per-task=1")


@pytest.mark.parametrize(("given", "gpus"), [({}, 0), ({"CUDA_VISIBLE_DEVICES": "2,3"}, 2)])
def test_a_job_uses_only_the_cores_and_gpus_that_it_was_given(monkeypatch, given, gpus):
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr(os, "environ", {"SLURMD_NODENAME": "first", "SLURM_CPUS_ON_NODE": "4", **given})
    assert this_machine() == Node(4, gpus)


@pytest.mark.parametrize(
    ("where", "others"),
    [({"SLURMD_NODENAME": "first"}, 2), ({"SLURMD_NODENAME": "first", "SLURM_STEP_ID": "0"}, 0), ({}, 0)],
    ids=["batch script", "srun", "salloc on the login node"],
)
def test_only_a_batch_script_spreads_over_the_job(monkeypatch, where, others):
    monkeypatch.setattr(os, "environ", {"SLURM_JOB_NUM_NODES": "3", **where})
    assert other_nodes() == others


def test_clean_keeps_what_a_queued_job_has_fetched(tmp_path, images):
    study = Study.load(write_study(tmp_path / "queued.yaml", images), out=tmp_path / "runs")
    prefetch(study.planner())
    assert not [entry for entry in clean(study.output, dry_run=True) if entry.kind == "pixels"]
    (study.folder.path / QUEUED).unlink()
    assert [entry for entry in clean(study.output, dry_run=True) if entry.kind == "pixels"]


@pytest.mark.slow
@pytest.mark.timeout(1500)
@harness.needs_namespaces
@pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs Slurm")
def test_two_jobs_share_two_nodes_and_outlast_a_cancel_and_a_time_limit(tmp_path, images):
    apart = ["unshare", "-nmupf", "--mount-proc", "--kill-child"]
    # The shell is the namespace's first process, and reaps the daemons' orphans.
    command = [*apart, "sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-u", "-m", __name__, tmp_path, images]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)


def job_of(follower):
    line = follower.stdout.readline()
    found = re.search(r"scancel (\d+)", line)
    assert found, line + follower.stdout.read()
    return found[1]


def ray_daemons():
    return [p for p in psutil.process_iter() if p.name() in ("raylet", "gcs_server") and harness.is_alive(p)]


def assert_tokens_are_apart_and_hidden(logs):
    tokens = [daemon.environ()["RAY_AUTH_TOKEN"] for daemon in ray_daemons() if daemon.name() == "raylet"]
    assert len(tokens) == 4 and len(set(tokens)) == 2
    public = " ".join(" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
    public += slurm("scontrol", "show", "job") + "".join(log.read_text() for log in logs)
    assert not any(token in public for token in tokens)


def assert_nothing_is_mapped_or_locked_in(outs):
    """What NFS and Lustre serve badly: mapped pixels, and SQLite. The audit's cache is mapped, but no job reads it."""
    mapped, opened = [], []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            mapped += [Path(region.path) for region in process.memory_maps() if region.path.endswith(".npy")]
            opened += [Path(file.path) for file in process.open_files() if file.path.endswith(".db")]
    assert len({path for path in mapped if path.parent.name.startswith("medsweep-")}) == 2
    shared = [path for path in mapped + opened for out in outs if path.is_relative_to(out)]
    assert all(path.parent.name == "notes-1" for path in shared), shared


def scenario(home, images):
    start_site()
    homes = [home / "time 100%", home / "cancel"]
    for folder in homes:
        folder.mkdir()
    limited, cancelled = benches = [harness.Bench(folder, images) for folder in homes]
    for bench in benches:
        (bench.probe / "slow").touch()

    assert "Invalid partition" in limited.run("--slurm", "--partition", "nowhere", status=2)
    with limited.started(*BOTH_NODES) as first, cancelled.started(*BOTH_NODES) as second:
        limited_job, cancelled_job = job_of(first), job_of(second)
        for bench, follower in [(limited, first), (cancelled, second)]:
            bench.during(follower, lambda bench=bench: len(bench.saved_steps()) == 2, "a checkpoint from each node")
        assert_tokens_are_apart_and_hidden(home.rglob("*.log"))
        assert_nothing_is_mapped_or_locked_in([bench.out for bench in benches])

        slurm("scancel", cancelled_job)
        assert "as CANCELLED" in cancelled.ending(second, 2)
        steps = len(limited.steps())
        limited.during(first, lambda: len(limited.steps()) > steps + 4, "the other job to go on")
        first.send_signal(signal.SIGINT)
        assert "The job goes on" in limited.ending(first, 130)

    with limited.started(*BOTH_NODES) as again:
        assert job_of(again) == limited_job
        slurm("scontrol", "update", f"JobId={limited_job}", "EndTime=now+50")
        limited.during(again, lambda: "Restarts=1" in slurm("scontrol", "show", "job", limited_job), "the requeue")
        (limited.probe / "slow").unlink()
        slurm("scontrol", "update", f"JobId={limited_job}", "TimeLimit=30")
        output = limited.ending(again)
    assert "2 nodes: 2 CPUs" in output and "back in the queue" in output
    assert all(limited.store.record(key).resumed_at for key in limited.store.keys("records"))
    limited.assert_whole()

    (cancelled.probe / "slow").unlink()
    assert "1 node: 1 CPU" in cancelled.run("--slurm")
    cancelled.assert_whole()
    harness.wait_for(lambda: not ray_daemons(), "Ray to end", 30)


if __name__ == "__main__":
    try:
        scenario(*map(Path, sys.argv[1:]))
    finally:
        for log in [*SITE.glob("*.log"), *Path(sys.argv[1]).rglob("*.log")]:
            print(log, log.read_text()[-3000:], sep="\n")
