"""Starts the Ray driver, `driver_main`, in a process of its own. Its output goes to a log, and the caller's Ray is
left alone.
"""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from study.base.processes import Child
from study.errors import StudyError
from study.execution import driver_main
from study.execution.messages import Done, Hardware, Order, Refusal, Waiting
from study.execution.ray_private import own_ray_variables, private_ray_variables
from study.execution.resources import KEPT_HEAP, in_slurm_job, this_machine
from study.execution.shipping import copy_code
from study.execution.slurm.allocation import other_nodes
from study.store.entries import NODE_DISK
from study.store.output import StudyFolder

RAY_LOG = "ray.log"

_TUNE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working directory, images and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


class Driver:
    """`hardware` describes what Ray has found, once it has. `say` is told why nothing trains, if that is so."""

    def __init__(self, child: Child, folder: StudyFolder, log: Path, say: Callable[[str], None]) -> None:
        self._say = say
        self._waiting_for: str | None = None
        self._child = child
        self._folder = folder
        self._log = log
        self._open_orders = 0
        self._answer: Any = None
        self.hardware: str | None = None

    def submit(self, order: Order) -> None:
        """Returns at once. `driver_main` carries out the orders in turn."""
        self._child.send(order)
        self._open_orders += 1

    def ask(self, order: Order) -> Any:
        """Submit an order, and wait for its answer."""
        self.submit(order)
        while self.busy():
            time.sleep(0.1)
        return self._answer

    def busy(self) -> bool:
        """Whether an order is still open. Raises `StudyError` if it will never be done."""
        has_ended = self._child.process.poll() is not None
        for message in self._child.messages():
            match message:
                case Refusal(reason):
                    raise StudyError(reason)
                case Hardware(description, cpus, gpus):
                    if description != self.hardware:
                        self._folder.save_hardware(cpus, gpus)
                    self.hardware = description
                    self._waiting_for = None
                case Waiting(reason) if reason != self._waiting_for:
                    self._waiting_for = reason
                    self._say(reason)
                case Done(answer):
                    self._answer = answer
                    self._open_orders -= 1
        if has_ended:
            raise StudyError(f"Ray ended before the study did; see {self._log}. The same command goes on from here.")
        return self._open_orders > 0


def find_address(given: str | None) -> str | None:
    """`--address`, else the Ray that this process has joined, else $RAY_ADDRESS. None asks for a private Ray."""
    ray = sys.modules.get("ray")
    joined = ray.get_runtime_context().gcs_address if ray and ray.is_initialized() and not given else None
    address = given or joined or os.environ.get("RAY_ADDRESS") or "local"
    if not re.fullmatch(r"local|auto|[^/]+:\d{1,5}", address):
        remedy = "; from outside a cluster, use --cluster FILE or `ray job submit`" if "://" in address else ""
        raise StudyError(f"Ray's address must be auto, local or the head's HOST:PORT, not {address!r}{remedy}.")
    return None if address == "local" else address


@contextmanager
def start_driver(
    folder: StudyFolder, address: str | None, methods: Iterable[str], say: Callable[[str], None]
) -> Iterator[Driver]:
    """The driver runs until the block ends. A cluster's workers are sent the code of `methods`."""
    # Ray's socket paths must stay under 108 bytes, which a deep TMPDIR would break.
    with tempfile.TemporaryDirectory(prefix="medsweep-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        if address:
            copy_code(methods, Path(scratch, "code"))
            variables = _TUNE
        else:
            variables = _TUNE | (own_ray_variables() if other_nodes() else private_ray_variables()) | KEPT_HEAP
            if in_slurm_job():
                variables[NODE_DISK] = scratch
        here = this_machine()
        arguments = [folder.output.location, folder.name, scratch, address or "", str(here.cpus), str(here.gpus)]
        folder.path.mkdir(parents=True, exist_ok=True)
        log = folder.path / RAY_LOG
        child = Child(driver_main, arguments, log, variables)
        try:
            yield Driver(child, folder, log, say)
        finally:
            child.end(patience=20)
