"""Questions that only a worker can answer, since the head may have other hardware."""

from typing import TYPE_CHECKING, Any

import ray

from study.execution.cluster import Cluster
from study.execution.trial_config import worker_device
from study.plan.fit import Fit
from study.store.entries import Store

if TYPE_CHECKING:
    from study.worker.timing import Cost


def time_keys(cluster: Cluster, keys: list[str]) -> tuple[str, int, list["Cost"]]:
    """The device, the number of workers that the cluster can hold, and each fit's cost."""
    request, fits = cluster.request, [cluster.plan.fits[key] for key in keys]
    timing = _on_worker(cluster, _time).remote(cluster.store.location, fits, request.gpu, request.threads)
    return "cuda" if request.gpu else "cpu", cluster.slots, _result(timing)


def find_precision(cluster: Cluster) -> str:
    """The first answer counts. Several workers are asked, so that an autoscaler starts all the nodes at once."""
    workers = min(len(cluster.nodes), cluster.slots, len(cluster.plan.fits))
    asked = [_on_worker(cluster, _best_precision).remote(cluster.request.gpu) for _ in range(workers)]
    [first], others = ray.wait(asked)
    for other in others:
        ray.cancel(other)
    return _result(first)


def _on_worker(cluster: Cluster, function: Any) -> Any:
    return ray.remote(num_cpus=cluster.request.threads, num_gpus=int(cluster.request.gpu), max_calls=1)(function)


def _result(task: Any) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None  # Without the traceback that Ray puts into the message.


def _time(store: str, fits: list[Fit], has_gpu: bool, threads: int) -> list["Cost"]:
    from study.worker.timing import time_fits

    return time_fits(Store(store), fits, worker_device(has_gpu), threads)


def _best_precision(has_gpu: bool) -> str:
    from trainables.engine.runtime import best_precision

    return best_precision(worker_device(has_gpu))
