"""What a Ray worker is told, and the device that follows from it."""

from typing import NotRequired, TypedDict

import ray

from study.errors import StudyError


class TrialConfig(TypedDict):
    """The config of one Tune trial, which trains a pack of fits.

    `fits` is JSON text, since Tune copies a config many times. The trial reserves `cpus`, and a fit uses `threads`.
    `lanes` and `by_memory` are as for `study.worker.train.train_fits`. With `reports_rounds`, each validation is
    reported to Tune. A trial that scores a cohort also has `pixels`, a JSON list with a key for each fit.
    """

    store: str
    fits: str
    threads: int
    cpus: int
    gpu: bool
    lanes: int | None
    by_memory: bool
    workers: int
    scratch: str
    reports_rounds: bool
    pixels: NotRequired[str]


def worker_device(has_gpu: bool) -> str:
    """The device of a worker that Ray gave a GPU, or none. A GPU that Ray did not assign belongs to someone else."""
    import torch

    if not has_gpu:
        return "cpu"
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise StudyError(
            f"Node {ray.util.get_node_ip_address()} has a GPU that PyTorch {torch.__version__} cannot use: {cause}. "
            "Install a driver and a PyTorch that match, or train on CPUs with --set resources.gpus=0."
        ) from error
    return "cuda"
