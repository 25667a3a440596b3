"""Starts Ray Tune in a process of its own. Its noise goes to a log, and the caller's Ray is left alone."""

import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from study.children import Child
from study.errors import StudyError
from study.execution.resources import KEPT_HEAP
from study.execution.shipping import copy_own_methods
from study.folder import StudyFolder
from study.plan import Plan

_TUNE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


class Trainer:
    """`resources` describes the hardware that Ray found, once it has. `answer` is what the last job returned."""

    def __init__(self, child: Child, log: Path) -> None:
        self._child, self._log, self._jobs = child, log, 0
        self.resources: str | None = None
        self.answer: Any = None

    def submit(self, function: str, plan: Plan, **arguments: Any) -> None:
        """Have the driver call `module:function` with the study's folder, a `Cluster` for `plan`, and JSON values."""
        self._child.send({"function": function, "plan": plan.model_dump_json(), "arguments": arguments})
        self._jobs += 1

    def busy(self) -> bool:
        """Whether a job is still to end. Raises `StudyError` if one never will."""
        has_ended = self._child.process.poll() is not None
        for message in self._child.messages():
            if "refusal" in message:
                raise StudyError(message["refusal"])
            self.resources = message.get("resources", self.resources)
            self.answer = message.get("done", self.answer)
            self._jobs -= "done" in message
        if has_ended:
            raise StudyError(f"Ray ended before the study did; see {self._log}. The same command goes on from here.")
        return self._jobs > 0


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
def training(folder: StudyFolder, address: str | None, methods: Iterable[str]) -> Iterator[Trainer]:
    """Ray, until the block ends. `methods` are those whose code a cluster's workers will need."""
    # Ray's socket paths must stay under 108 bytes, which a deep TMPDIR would break.
    with tempfile.TemporaryDirectory(prefix="medsweep-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        if address:
            _copy_code(Path(scratch, "code"), methods)
        log, arguments = folder.path / "ray.log", [folder.output.location, folder.name, scratch, address or ""]
        child = Child("study.execution.driver", arguments, log, _TUNE | ({} if address else private_ray()))
        try:
            yield Trainer(child, log)
        finally:
            child.end(patience=20)


def private_ray() -> dict[str, str]:
    """The environment of a Ray that listens on loopback and answers only to this run's token."""
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "RAY_enable_metrics_collection": "0",
        # By default the fits would yield the processor to everything else, the MLflow mirror included.
        "RAY_worker_niceness": "0",
        # Tune's actors have an environment of their own, so workers started ahead would go unused.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        **KEPT_HEAP,
    }
    import torch

    return variables | ({} if torch.backends.cuda.is_built() else {"CUDA_VISIBLE_DEVICES": ""})


def _copy_code(target: Path, methods: Iterable[str]) -> None:
    """Workers run this process's own files, so that every node trains with the code that the plan was made for."""
    home = Path(__file__).parents[2]
    for package in ("study", "trainables"):
        shutil.copytree(home / package, target / package, ignore=shutil.ignore_patterns("__pycache__"))
    copy_own_methods(methods, target)
