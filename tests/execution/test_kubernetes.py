"""The RayJob: its fields, the files of its image, and its entry point on a real Ray whose workers come late."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
import yaml

from study.store.output import Output
from tests.execution import harness, lab
from tests.support import ROOT

JOB = yaml.safe_load((ROOT / "cluster-kubernetes.yaml").read_text())["spec"]
CLUSTER = JOB["rayClusterSpec"]
RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def test_rays_autoscaler_reads_it_as_gpu_workers_from_zero():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    cluster = {"metadata": {"name": "medsweep", "namespace": "default"}, "spec": CLUSTER}
    head, worker = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"].values()
    assert head["resources"]["CPU"] == 0
    assert (worker["resources"]["GPU"], worker["min_workers"], worker["max_workers"]) == (1, 0, 4)
    assert CLUSTER["rayVersion"] == version("ray")
    assert JOB["shutdownAfterJobFinishes"] and CLUSTER["authOptions"] == {"mode": "token"}


@pytest.mark.slow
@pytest.mark.parametrize("group", [CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]], ids=["head", "worker"])
def test_each_pod_meets_the_schema_of_kubernetes(group):
    import kubernetes_validate

    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]}
    assert kubernetes_validate.validate(pod, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod | {"spec": pod["spec"] | {"toleration": []}}, "1.33", strict=True)


def test_the_image_gets_the_files_that_a_clusters_node_gets_and_no_others():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    mounted = set(yaml.safe_load((ROOT / "cluster.yaml").read_text())["file_mounts"].values())
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == mounted - {"cluster-setup.sh"}


@pytest.mark.slow
@harness.needs_namespaces
@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
def test_the_entry_point_waits_for_a_worker_and_uses_those_that_join_later(tmp_path, images):
    apart = ["unshare", "-nmpf", "--mount-proc", "--kill-child"]
    command = [*apart, sys.executable, "-u", "-m", __name__, tmp_path, images]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)


def add_worker(cpus):
    ports = [f"--{name}-port=0" for name in ("min-worker", "max-worker", "dashboard-agent-listen")]
    subprocess.run([*RAY, "start", f"--address={lab.LAPTOP}:6379", f"--num-cpus={cpus}", *ports], check=True)


def scenario(home, images):
    lab.make_network()
    lab.serve_bucket(images)
    bench = harness.Bench(home, images.name, {"epochs": 50}, repeats=4)
    (bench.probe / "slow").touch()
    os.environ.update(PROBE=str(bench.probe), RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="only-in-this-namespace")
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = [f"--{name}={value}" for name, value in CLUSTER["headGroupSpec"]["rayStartParams"].items()]
    subprocess.run([*RAY, "start", "--head", *options], check=True)

    entry_point = JOB["entrypoint"].replace("covidx_depth_sweep", shlex.quote(str(bench.file)))
    entry_point = entry_point.replace("YOUR-BUCKET", "lab").replace("covidx", images.name)
    log = home / "job.log"
    with log.open("w") as output:
        submit = [*RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--", *shlex.split(entry_point)]
        job = subprocess.Popen(submit, stdout=output, stderr=output)

    def wait_for(condition, what):
        harness.wait_for(lambda: time.sleep(0.5) or job.poll() is not None or condition(), what)
        assert job.poll() is None

    def workers():
        return len({process for process, *_ in bench.steps()[-12:]})

    wait_for(lambda: "Waiting up to 30 minutes for a worker" in log.read_text(), "the wait for a worker")
    add_worker(cpus=1)
    wait_for(lambda: workers() == 1, "the first worker")
    add_worker(cpus=2)
    wait_for(lambda: workers() == 3, "all three cores to train at once")
    (bench.probe / "slow").unlink()
    assert job.wait() == 0

    stored = Output.at("s3://lab/runs").files.read("probed/predictions.parquet")
    harness.assert_same_predictions(pd.read_parquet(io.BytesIO(stored)), bench.undisturbed(data=str(images)))


if __name__ == "__main__":
    try:
        scenario(*map(Path, sys.argv[1:]))
    finally:
        for log in [*Path(sys.argv[1]).glob("*.log"), *lab.LAB.rglob("probed/ray.log")]:
            print(log, log.read_text()[-4000:], sep="\n")
