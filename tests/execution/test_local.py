"""Whole runs on this machine: what they send, where fits are placed, and what a failure does."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

from study import Study, StudyError
from study.execution.ray_private import LOOPBACK_ONLY, private_ray_variables
from tests.execution.harness import Bench, free_port, mlflow_runs, needs_namespaces
from tests.support import write_class_folders, write_study

pytestmark = pytest.mark.slow

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


# A network of its own with an address and a default route that lead nowhere, as a laptop on a LAN has.
NETWORK = (
    "ip link set lo up && ip link add lan type veth peer name void && ip addr add 192.0.2.2/24 dev lan"
    " && ip link set lan up && ip link set void up && ip route add default via 192.0.2.1"
)
ON_A_LAN = ["unshare", "-n", "sh", "-c", f'{NETWORK} && exec "$@"', "sh"]


def traced(log, calls="bind,connect,sendto,sendmsg,sendmmsg"):
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", f"trace={calls}", "-o", log]
    return [*ON_A_LAN, *strace, "-e", "signal=none", "-s", "0"]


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
    assert max(bench.store.record(key).resumed_at for key in bench.store.keys("records")) > 0
    found = pd.read_parquet(bench.folder / "predictions.parquet")["scores"]
    np.testing.assert_allclose(np.stack(found), np.stack(bench.undisturbed()["scores"]), atol=1e-3)


START_RAY = """
import sys, pathlib, ray, study
from study.execution.private_cluster import start_private_ray
from study.execution.resources import Node

scratch = pathlib.Path(sys.argv[1])
"""


def run_with_ray(script, bench, prefix=(), **variables):
    """The output of a script that starts a Ray of its own."""
    env = bench.env | private_ray_variables() | {"RAY_USAGE_STATS_ENABLED": "0"} | variables
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        command = [*prefix, sys.executable, "-c", START_RAY + script, scratch]
        run = subprocess.run(command, env=env, cwd=bench.home, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr + "".join(log.read_text() for log in bench.folder.glob("ray.log"))
    return run.stdout


def test_a_study_uses_the_callers_own_ray_and_leaves_it_running(tmp_path, images):
    script = """
from study.cli.dry_run import show_dry_run

start_private_ray(scratch, Node(cpus=3, gpus=0))
kept = ray.put("mine")
loaded = study.Study.load("probed.yaml")
show_dry_run(loaded.prepare(), None, as_json=False)
assert not (loaded.folder.path / "plan.json").exists()
assert loaded.run().complete
try:
    study.Study.load("probed.yaml", overrides={"resources.cpus": 5, "seed": 9}).run()
except study.StudyError as refusal:
    print(refusal)
print(ray.get(kept))
"""
    output = run_with_ray(script, Bench(tmp_path, images, {"epochs": 2}, repeats=4))
    assert "On 1 node: 3 CPUs and 0 GPUs; 3 at once" in output and "Training on 1 node: 3 CPUs" in output
    assert "asks for 5 CPUs, which no node has" in output and output.endswith("mine\n")


def test_a_first_run_on_a_cluster_takes_its_precision_from_a_worker_and_not_from_the_head(tmp_path, images):
    script = """
from study.plan import planned
from trainables.engine.runtime import best_precision

planned.local_precision = lambda _: "bf16" if best_precision("cpu") == "fp32" else "fp32"
start_private_ray(scratch, Node(cpus=2, gpus=0))
plan = study.Study.load("probed.yaml").run().plan
assert {plan.precision, *(fit.params["precision"] for fit in plan.fits.values())} == {best_precision("cpu")}
"""
    assert "Waiting for a worker" in run_with_ray(script, Bench(tmp_path, images, {"epochs": 1}, repeats=1))


def test_packs_of_fits_are_spread_over_the_gpus(tmp_path, images):
    """The GPUs are only declared, so a stand-in for the training notes where Ray has put each pack."""
    script = """
import json, os, time
from study.execution import cluster, fit_queue
from study.store.entries import Store
from study.store.records import Record

def note_place(config):
    store = Store(config["store"])
    for fit in json.loads(config["fits"]):
        store.save(fit["key"], Record(provenance={"gpu": os.environ["CUDA_VISIBLE_DEVICES"]}))
    while len(store.keys("records")) < 4:
        time.sleep(0.1)

cluster.train_pack = note_place
planned = study.Study.load("probed.yaml").prepare()
connected = cluster.Cluster.connect(planned.folder.output.store, scratch, "", Node(cpus=4, gpus=2), print)
connected.use_plan(planned.plan)
fit_queue.train_keys(connected, list(planned.plan.fits))
"""
    bench = Bench(tmp_path, images, repeats=4)
    run_with_ray(script, bench, CUDA_VISIBLE_DEVICES="6,7")
    assert sorted(bench.store.record(key).provenance["gpu"] for key in bench.store.keys("records")) == list("6677")


def test_while_no_worker_comes_the_reason_is_given_and_in_the_end_the_run_stops(tmp_path, images):
    script = """
import dataclasses, json, queue, types
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler._private import node_provider_availability_tracker as tracking
from ray.autoscaler._private.autoscaler import AutoscalerSummary
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.experimental.internal_kv import _internal_kv_put
from study.execution import node_watch
from study.execution.resources import Request

start_private_ray(scratch, Node(cpus=1, gpus=0))
tracker = tracking.NodeProviderAvailabilityTracker()
refusal = NodeLaunchException("VcpuLimitExceeded", "You have requested more vCPU than your limit of 0.", None)
tracker.update_node_availability("gpu-1-spot", tracker.timer(), refusal)
summary = AutoscalerSummary({}, {}, [], {"gpu-2-spot": 2}, [("192.0.2.9", "gpu-2-spot")], tracker.summary())
_internal_kv_put(DEBUG_AUTOSCALING_STATUS, json.dumps({"autoscaler_report": dataclasses.asdict(summary)}))

told, node_watch._POLL_SECONDS = queue.Queue(), 1
cluster = types.SimpleNamespace(request=Request(1, gpu=True), nodes=[Node(4, 1)], use_late_nodes=lambda: None)
with node_watch.watching_nodes(cluster, told.put):
    node_watch.PATIENCE_MINUTES = 0
    print(told.get(), told.get(), sep="\\n")
"""
    waiting, stopped = run_with_ray(script, Bench(tmp_path, images)).splitlines()[-2:]
    assert "Waiting up to 30 minutes" in waiting and stopped.startswith("Refusal")
    for reason in ("refused gpu-1-spot (VcpuLimitExceeded: You have", "set-up has failed", "starting: 2"):
        assert reason in waiting and reason in stopped


def test_a_gpu_that_pytorch_cannot_use_stops_the_study_with_the_cause(tmp_path, images):
    bench = Bench(tmp_path, images, repeats=1)
    output = bench.run(status=2, env={"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "99"})
    assert "has a GPU that PyTorch" in output and "resources.gpus=0" in output
    assert not bench.steps()


@pytest.mark.skipif(not shutil.which("taskset"), reason="taskset is not installed")
def test_a_private_ray_counts_only_the_cores_that_the_process_may_use(tmp_path, images):
    core = min(os.sched_getaffinity(0))
    output = Bench(tmp_path, images, {"epochs": 1}, repeats=1).run(prefix=["taskset", "-c", core])
    assert "Training on 1 node: 1 CPU and" in output


@needs_namespaces
def test_a_private_ray_that_listens_beyond_loopback_is_stopped(tmp_path, images):
    script = """
try:
    start_private_ray(scratch, Node(cpus=1, gpus=0))
except study.StudyError as refusal:
    print(refusal)
"""
    output = run_with_ray(script, Bench(tmp_path, images), ON_A_LAN, **{LOOPBACK_ONLY[0]: "1"})
    assert "Ray must listen on this machine only, but it opened" in output


def test_data_that_is_refused_leaves_no_folder_and_no_ray(tmp_path, images):
    scans = shutil.copytree(images, tmp_path / "scans")
    (scans / "spot/spot-000.png").write_text("no image")
    study = Study.load(write_study(tmp_path / "faulty.yaml", scans), out=tmp_path / "runs")
    with pytest.raises(StudyError, match="unreadable"):
        study.run()
    assert not (tmp_path / "runs/faulty").exists()
    assert not [child for child in psutil.Process().children() if "driver_main" in " ".join(child.cmdline())]


def test_an_address_at_which_nothing_listens_is_refused(tmp_path, images):
    assert "No Ray cluster could be joined" in Bench(tmp_path, images).run(
        f"--address=127.0.0.1:{free_port()}", status=2
    )
