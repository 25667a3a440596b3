"""Times fits for `--dry-run` on one of the workers that would train them."""

from dataclasses import astuple

import ray

from study.execution.cluster import Cluster
from study.execution.trainable import device_of
from study.fit import Fit
from study.folder import StudyFolder
from study.store import Store


def time_keys(folder: StudyFolder, cluster: Cluster, keys: list[str]) -> tuple[str, int, list[tuple]]:
    """The device, the workers that the cluster can hold, and each fit's `Cost`."""
    request, fits = cluster.request, [cluster.plan.fits[key] for key in keys]
    task = ray.remote(num_cpus=request.threads, num_gpus=int(request.gpu))(_time)
    device, costs = ray.get(task.remote(cluster.store.root, fits, request.gpu, request.threads))
    return device, cluster.slots, costs


def _time(root: str, fits: list[Fit], gpu: bool, threads: int) -> tuple[str, list[tuple]]:
    from study.costs import time_fits

    device = device_of({"gpu": gpu})
    return device, [astuple(cost) for cost in time_fits(Store(root), fits, device, threads)]
