"""Runs a fit with `workers` above 1 through Ray Train, from inside its Tune trial."""

import os
import uuid
from typing import Any

import torch.distributed as dist
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer

from study.errors import StudyError
from study.execution.ray_private import LOOPBACK_ONLY, torch_config_without_rendezvous
from study.execution.trial_config import TrialConfig, worker_device
from study.plan.fit import Fit
from study.store.entries import Store
from study.worker.failures import cause_of, is_disk_full
from study.worker.train import Worker
from trainables.engine.lanes import run_in_lanes
from trainables.engine.parallel import ParallelRun


def train_in_parallel(config: TrialConfig, fit: Fit) -> None:
    """Ray Train reserves all the workers at once or none, so two such fits cannot each hold half."""
    name = uuid.uuid4().hex
    backend = "nccl" if config["gpu"] else "gloo"
    # PyTorch's rendezvous listens on every interface, so a private Ray's workers meet through a file instead.
    torch_config = torch_config_without_rendezvous() if LOOPBACK_ONLY in os.environ.items() else TorchConfig
    resources = {"CPU": config["threads"]} | ({"GPU": 1} if config["gpu"] else {})
    try:
        TorchTrainer(
            _work,
            train_loop_config={**config, "fit": fit, "name": name, "backend": backend},
            torch_config=torch_config(backend=backend),
            scaling_config=train.ScalingConfig(
                num_workers=fit.workers, use_gpu=config["gpu"], resources_per_worker=resources
            ),
            run_config=train.RunConfig(name=name, storage_path=f"{config['scratch']}/train"),
        ).fit()
    except train.TrainingFailedError as error:
        # When one worker dies the others see only a broken connection, so every error here earns a retry.
        causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        for cause in causes:
            if is_disk_full(cause) or isinstance(cause, StudyError):
                raise cause from error
        Store(config["store"]).update_progress(fit.key, setback=cause_of(causes[0]))
        raise


def _work(config: dict[str, Any]) -> None:
    device = worker_device(config["gpu"])
    rank = train.get_context().get_world_rank()
    if not dist.is_initialized():
        meeting = f"file://{config['scratch']}/{config['name']}"
        dist.init_process_group(config["backend"], meeting, world_size=config["workers"], rank=rank)
    worker = Worker(Store(config["store"]), device, config["threads"], start_run=ParallelRun, writes=rank == 0)
    run_in_lanes([worker.train(config["fit"])], device)
