"""Whole runs on this machine: what they send, where fits are placed, and what a failure does."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from study.execution.launch import private_ray
from tests.execution.harness import Bench, free_port, mlflow_runs, needs_namespaces
from tests.support import write_class_folders

pytestmark = pytest.mark.slow

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


def traced(log, calls="bind,connect,sendto,sendmsg,sendmmsg"):
    """A network of its own with an address and a default route that lead nowhere, as a laptop on a LAN has."""
    network = (
        "ip link set lo up && ip link add lan type veth peer name void && ip addr add 192.0.2.2/24 dev lan"
        " && ip link set lan up && ip link set void up && ip route add default via 192.0.2.1"
    )
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", f"trace={calls}", "-o", log]
    return ["unshare", "-n", "sh", "-c", f'{network} && exec "$@"', "sh", *strace, "-e", "signal=none", "-s", "0"]


def assert_loopback_only(log):
    pattern = r'inet_addr\("(.+?)"\)|inet_pton\(AF_INET6, "(.+?)"'
    calls = [(line, "".join(found)) for line in log.read_text().splitlines() for found in re.findall(pattern, line)]
    assert any("bind(" in line for line, _ in calls)
    addresses = [(line, ipaddress.ip_address(text.removeprefix("::ffff:"))) for line, text in calls]
    assert [line for line, address in addresses if not address.is_loopback] == []


@needs_namespaces
@needs_strace
def test_a_run_stays_on_loopback_and_shows_a_failed_trial_while_the_others_finish(tmp_path, images):
    bench = Bench(tmp_path, images, {"epochs": 2}, repeats=1, grid={"fails": [True, False]}, log_images=True)
    output = bench.run(status=1, prefix=traced(tmp_path / "calls"))
    assert_loopback_only(tmp_path / "calls")
    assert re.search("FAILED.*ValueError: this cell was told to fail", output)
    assert pd.read_parquet(bench.folder / "trials.parquet")["status"].tolist() == ["failed", "finished"]

    trials = {r.info.status: r for r in mlflow_runs(bench.folder)[1] if r.data.tags["medsweep.level"] == "trial"}
    assert "told to fail" in trials["FAILED"].data.tags["error"]
    [picture] = (bench.out / "mlflow-artifacts" / trials["FINISHED"].info.run_id).rglob("inputs.png")
    assert Image.open(picture).size == (8 * 16, 16)


@needs_namespaces
@needs_strace
def test_data_parallel_fits_survive_a_lost_worker_and_take_turns_with_the_rest(tmp_path, images):
    params = {"method": "probe_method:Probe", "weights": "none", "epochs": 10, "dropout": 0, "workers": 2}
    pretraining = {"first": {"data": str(write_class_folders(tmp_path / "other", seed=1)), "params": params}}
    bench = Bench(tmp_path, images, {"epochs": 1, "weights": "first"}, repeats=1, pretraining=pretraining)
    (bench.probe / "slow").touch()
    prefix = traced(tmp_path / "calls", "bind,connect")
    with bench.started(prefix=prefix, env={"RAY_OVERRIDE_RESOURCES": '{"CPU": 2}'}) as run:
        bench.during(run, bench.saved_steps, "a checkpoint")
        first, second = bench.steps()[:2]
        assert first[0] != second[0] and first[2] == second[2] == "4"
        os.kill(int(first[0]), signal.SIGKILL)
        (bench.probe / "slow").unlink()
        bench.ending(run)
    assert_loopback_only(tmp_path / "calls")
    assert max(bench.store.read("records", key).facts["resumed_at"] for key in bench.store.keys("records")) > 0
    found = pd.read_parquet(bench.folder / "predictions.parquet")["scores"]
    np.testing.assert_allclose(np.stack(found), np.stack(bench.undisturbed()["scores"]), atol=1e-3)


CALLER = """
import sys, pathlib, ray, study
from study.estimate import estimate
from study.execution.cluster import start_private_ray
from study.execution.launch import find_address

start_private_ray(pathlib.Path(sys.argv[1]))
kept = ray.put("mine")
prepared = study.Study.load("probed.yaml").prepare()
cost = estimate(prepared, list(prepared.plan.fits.values()), find_address(None))
assert cost.at_once == 2 and cost.hardware.endswith("4 CPUs and 2 GPUs") and cost.disk_bytes > 0, cost
assert not (prepared.folder.path / "plan.json").exists()
pathlib.Path("probe/steps").write_text("")
assert study.Study.load("probed.yaml").run().complete
try:
    study.Study.load("probed.yaml", overrides={"resources.cpus": 5, "seed": 9}).run()
except study.StudyError as refusal:
    print(refusal)
print(ray.get(kept))
"""


def test_fits_spread_over_the_gpus_of_the_callers_own_ray_which_is_left_running(tmp_path, images):
    bench = Bench(tmp_path, images, {"epochs": 2}, repeats=4)
    env = bench.env | private_ray() | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 4, "GPU": 2}', "CUDA_VISIBLE_DEVICES": "6,7"}
    (bench.probe / "slow").touch()
    scratch = f"/tmp/medsweep-test-{os.getpid()}"
    try:
        run = subprocess.run(
            [sys.executable, "-c", CALLER, scratch], env=env, cwd=tmp_path, capture_output=True, text=True
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    assert run.returncode == 0, run.stderr + (bench.folder / "ray.log").read_text()
    assert "1 node: 4 CPUs and 2 GPUs" in run.stdout
    assert "asks for 5 CPUs and a GPU, which no node has" in run.stdout and run.stdout.endswith("mine\n")
    assert sorted(gpu for _, gpu in {(pid, gpu) for pid, gpu, _ in bench.steps()}) == ["6", "7"]


def test_an_address_at_which_nothing_listens_is_refused(tmp_path, images):
    assert "No Ray cluster could be joined" in Bench(tmp_path, images).run(
        f"--address=127.0.0.1:{free_port()}", status=2
    )
