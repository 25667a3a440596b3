"""Runs a fit with `workers` above 1 through Ray Train, from inside its Tune trial."""

import uuid
from typing import Any

from ray import train
from ray.train.torch import TorchConfig, TorchTrainer

from study.execution.trainable import device_of
from study.fit import Fit
from study.progress import note_progress
from study.store import Store


def train_in_parallel(config: dict[str, Any], fit: Fit) -> None:
    """Ray Train reserves all the workers at once or none, so two such fits cannot each hold half."""
    from study.worker import cause_of, is_disk_full

    resources = {"CPU": config["threads"]} | ({"GPU": 1} if config["gpu"] else {})
    try:
        TorchTrainer(
            _work,
            train_loop_config={**config, "fit": fit},
            torch_config=TorchConfig(backend="nccl" if config["gpu"] else "gloo"),
            scaling_config=train.ScalingConfig(
                num_workers=fit.workers, use_gpu=config["gpu"], resources_per_worker=resources
            ),
            run_config=train.RunConfig(name=uuid.uuid4().hex, storage_path=f"{config['scratch']}/train"),
        ).fit()
    except train.TrainingFailedError as error:
        # When one worker dies the others see only a broken connection, so every error here earns a retry.
        causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        if full := next(filter(is_disk_full, causes), None):
            raise full from error
        note_progress(Store(config["store"]), fit.key, setback=cause_of(causes[0]))
        raise


def _work(config: dict[str, Any]) -> None:
    from study.worker import Worker
    from trainables.lanes import run_in_lanes
    from trainables.parallel import ParallelRun

    device, is_first = device_of(config), train.get_context().get_world_rank() == 0
    worker = Worker(Store(config["store"]), device, config["threads"], start_run=ParallelRun, writes=is_first)
    run_in_lanes([worker.train(config["fit"])], device)
