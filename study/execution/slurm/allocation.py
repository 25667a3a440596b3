"""Spreads a run's own Ray over the other nodes of its Slurm job. On each of them, this module runs as a script."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from study.base.processes import kill_tree
from study.errors import StudyError
from study.execution.ray_private import CLUSTER_LAUNCHER
from study.execution.resources import in_slurm_job, this_machine

_JOIN_SECONDS = 300


def other_nodes() -> int:
    """How many more nodes the job has, if this is its batch script. A job step has only the node that it runs on."""
    is_batch_script = in_slurm_job() and "SLURM_STEP_ID" not in os.environ
    return int(os.environ["SLURM_JOB_NUM_NODES"]) - 1 if is_batch_script else 0


def add_other_nodes(scratch: Path) -> None:
    """Join them to the Ray that this process has started. Its token reaches them in their environment."""
    import ray

    count = other_nodes()
    placement = [f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"]
    placement += [f"--exclude={os.environ['SLURMD_NODENAME']}", "--whole", "--overlap", "--cpu-bind=none"]
    node = [sys.executable, "-P", "-m", __name__, ray.get_runtime_context().gcs_address, str(scratch)]
    step = subprocess.Popen(["srun", *placement, "--mpi=none", "--export=ALL", *node], stdin=subprocess.DEVNULL)
    deadline = time.monotonic() + _JOIN_SECONDS
    while (joined := len(ray.nodes()) - 1) < count:
        if step.poll() is not None or time.monotonic() > deadline:
            raise StudyError(f"Only {joined} of the job's {count} other nodes joined Ray; see the study's ray.log.")
        time.sleep(0.5)


def _serve(address: str, scratch: str) -> int:
    """Be a node of the Ray at `address`. Every port is one that is free, so that jobs can share the machine."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    here = this_machine()
    Path(scratch).mkdir(mode=0o700, exist_ok=True)
    options = [f"--address={address}", f"--num-cpus={here.cpus}", f"--num-gpus={here.gpus}", "--block"]
    ports = [f"--{name}-port=0" for name in ("min-worker", "max-worker", "dashboard-agent-listen")]
    ray = subprocess.Popen([*CLUSTER_LAUNCHER, "start", *options, *ports], env={**os.environ, "RAY_TMPDIR": scratch})
    try:
        return ray.wait()
    finally:
        kill_tree(ray)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(_serve(*sys.argv[1:]))
