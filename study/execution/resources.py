"""What a cluster has or can grow to, and how much of it a fit asks for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from study.config.sections import ResourcesSpec
from study.errors import StudyError
from study.plan.fit import Fit

_MOST_THREADS = 8
_BEST_WORK_PER_CORE_SECOND = 150
# For workers: glibc would hand each large tensor back to the kernel, and fault it in again on the next step.
KEPT_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int


@dataclass(frozen=True)
class Request:
    """The resources of one worker process. On a GPU it gets the whole card, and runs several fits on it at once.

    `lanes` is the number of concurrent fits per GPU that the study asks for. With None, their memory decides.
    """

    threads: int
    gpu: bool
    lanes: int | None = None

    def slots(self, node: Node) -> int:
        return min(node.cpus // self.threads, node.gpus) if self.gpu else node.cpus // self.threads


def in_slurm_job() -> bool:
    return "SLURMD_NODENAME" in os.environ


def this_machine() -> Node:
    """The cores that this process may use, by its affinity, cgroup and Slurm job, and the GPUs that it can use."""
    import loky
    import torch

    cpus, gpus = loky.cpu_count(), torch.cuda.device_count() if torch.cuda.is_available() else 0
    if in_slurm_job():  # Not every site confines a job to what it was given.
        cpus = min(cpus, int(os.environ["SLURM_CPUS_ON_NODE"]))
        gpus = gpus if "CUDA_VISIBLE_DEVICES" in os.environ else 0
    return Node(cpus, gpus)


def choose_request(spec: ResourcesSpec, nodes: Sequence[Node], fits: int) -> Request:
    """One-core fits side by side are quicker than one multi-core fit, so a fit gets only cores that would be idle.

    The threads follow from the largest node, so that results do not change when a node joins or leaves.
    """
    gpu = any(node.gpus for node in nodes) if spec.gpus is None else spec.gpus > 0
    threads = spec.cpus or (1 if gpu else min(max(max(node.cpus for node in nodes) // fits, 1), _MOST_THREADS))
    request = Request(threads, gpu, int(1 / spec.gpus + 1e-9) if spec.gpus else None)
    if not any(request.slots(node) for node in nodes):
        kinds = "; ".join(sorted({describe([node]).partition(": ")[2] for node in nodes}))
        wanted = _count(threads, "CPU") + (" and a GPU" if gpu else "")
        raise StudyError(f"Each fit asks for {wanted}, which no node has (they have {kinds}); lower `resources`.")
    return request


def least_cpu_days(fits: Sequence[Fit], cpus: int) -> float:
    """A lower bound from the fits' work. Unlike the measured estimate, it is cheap enough to precede every run."""
    cores = min(cpus, _MOST_THREADS * len(fits))
    return sum(fit.work for fit in fits) / _BEST_WORK_PER_CORE_SECOND / cores / 86400


def describe(nodes: Sequence[Node]) -> str:
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    return f"{_count(len(nodes), 'node')}: {_count(cpus, 'CPU')} and {_count(gpus, 'GPU')}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
