"""Runs a fit with `workers` above 1 through Ray Train, from inside its Tune trial."""

import os
import uuid
from typing import Any

import torch.distributed as dist
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.torch.config import _TorchBackend

from study.execution.trainable import device_of
from study.fit import Fit
from study.progress import note_progress
from study.store import Store
from study.worker import Worker, cause_of, is_disk_full
from trainables.lanes import run_in_lanes
from trainables.parallel import ParallelRun


class _MeetingByFile(TorchConfig):
    """PyTorch's meeting point listens on every interface. A private Ray's workers can meet through a file."""

    class Backend(_TorchBackend):
        def on_start(self, *_: Any) -> None:
            """`_work` joins the group."""

    @property
    def backend_cls(self) -> type:
        return self.Backend


def train_in_parallel(config: dict[str, Any], fit: Fit) -> None:
    """Ray Train reserves all the workers at once or none, so two such fits cannot each hold half."""
    name, backend = uuid.uuid4().hex, "nccl" if config["gpu"] else "gloo"
    is_private = os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"
    resources = {"CPU": config["threads"]} | ({"GPU": 1} if config["gpu"] else {})
    try:
        TorchTrainer(
            _work,
            train_loop_config={**config, "fit": fit, "name": name, "backend": backend},
            torch_config=(_MeetingByFile if is_private else TorchConfig)(backend=backend),
            scaling_config=train.ScalingConfig(
                num_workers=fit.workers, use_gpu=config["gpu"], resources_per_worker=resources
            ),
            run_config=train.RunConfig(name=name, storage_path=f"{config['scratch']}/train"),
        ).fit()
    except train.TrainingFailedError as error:
        # When one worker dies the others see only a broken connection, so every error here earns a retry.
        causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        if full := next(filter(is_disk_full, causes), None):
            raise full from error
        note_progress(Store(config["store"]), fit.key, setback=cause_of(causes[0]))
        raise


def _work(config: dict[str, Any]) -> None:
    device, rank = device_of(config), train.get_context().get_world_rank()
    if not dist.is_initialized():
        meeting = f"file://{config['scratch']}/{config['name']}"
        dist.init_process_group(config["backend"], meeting, world_size=config["workers"], rank=rank)
    worker = Worker(Store(config["store"]), device, config["threads"], start_run=ParallelRun, writes=rank == 0)
    run_in_lanes([worker.train(config["fit"])], device)
