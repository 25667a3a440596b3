"""`ray up`, a study across two nodes with its data and results on S3, the loss of a node, and `ray down`."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from study.base.processes import kill_tree
from study.store.entries import Store
from tests.execution import harness, lab
from tests.support import ROOT, study_command


@pytest.mark.slow
@pytest.mark.timeout(1500)
@harness.needs_namespaces
@pytest.mark.skipif(not (shutil.which("rsync") and Path("/usr/sbin/sshd").exists()), reason="needs rsync and sshd")
def test_a_submitted_study_outlives_the_laptop_and_a_node(tmp_path, images):
    apart = ["unshare", "-nmpf", "--mount-proc", "--kill-child"]
    command = [*apart, sys.executable, "-u", "-m", "tests.execution.test_ray_up", tmp_path, images]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)


def ray(*arguments):
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", *arguments], stdin=subprocess.DEVNULL, check=True)


def start(*arguments):
    print(time.strftime("%X"), "study", *arguments)
    return subprocess.Popen(study_command(*arguments, "--cluster", "lab.yaml"), stdout=subprocess.PIPE, text=True)


def finish(process, status):
    print(output := process.communicate()[0])
    assert process.returncode == status
    return output


def steps_on(node):
    path = lab.LAB / node / "probe" / "steps"
    return len(path.read_text().splitlines()) if path.exists() else 0


def scenario(home, images):
    lab.make_network()
    _, worker = lab.start_node("head", lab.HEAD), lab.start_node("worker", lab.WORKER)
    lab.serve_bucket(images)
    lab.write_cluster_file(home / "lab.yaml")
    ray("up", "lab.yaml", "--yes", "--no-config-cache", "--disable-usage-stats")
    bench, store = harness.Bench(home, images.name), Store("s3://lab/runs/store")

    refusal = finish(start("run", bench.file, "--out", "/tmp/unshared"), 2)
    assert f"{lab.WORKER} does not see" in refusal and "s3://" in refusal

    for node in ("head", "worker"):
        (lab.LAB / node / "probe" / "slow").touch()
    submitted = start("run", bench.file)
    bench.during(submitted, lambda: time.sleep(1) or len(store.keys("checkpoints")) == 2, "a checkpoint from each node")
    kill_tree(submitted)
    assert steps_on("head") and steps_on("worker")
    worker.kill()
    (lab.LAB / "head" / "probe" / "slow").unlink()
    assert "2 nodes: 2 CPUs" in finish(start("run", bench.file), 0)

    results = home / "runs" / "medsweep-lab" / "probed"
    expected = bench.undisturbed(data=str(images))
    harness.assert_same_predictions(pd.read_parquet(results / "predictions.parquet"), expected)
    resumed = sum(store.record(key).resumed_at for key in store.keys("records"))
    assert resumed > 0 and steps_on("head") == 2 * harness.STEPS - resumed

    ui = start("ui", "--port", "5123")
    link = re.match(r"http://127.0.0.1:5123/\?token=(.+)#/experiments/\d+/runs", ui.stdout.readline())
    os.environ["MLFLOW_TRACKING_TOKEN"] = link[1]
    harness.assert_mirrored(results, "http://127.0.0.1:5123")
    kill_tree(ui)

    ray("down", "lab.yaml", "--yes")
    daemons = {"raylet", "gcs_server"}
    harness.wait_for(
        lambda: not [p for p in psutil.process_iter() if p.name() in daemons and harness.is_alive(p)], "Ray to end"
    )


if __name__ == "__main__":
    try:
        scenario(*map(Path, sys.argv[1:]))
    finally:
        for log in lab.LAB.glob("head/.cache/medsweep/out/lab/runs/probed/*.log"):
            print(log, log.read_text()[-4000:], sep="\n")
