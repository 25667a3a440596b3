"""The time, memory and disk that a plan's missing fits will take, on this machine or on a cluster."""

import heapq
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from study.costs import Cost, time_fits
from study.execution.launch import training
from study.execution.resources import Node, choose_request, describe
from study.execution.shipping import methods_of
from study.fit import Fit
from study.runner import Prepared
from study.search.journal import Journal
from study.store import Store
from trainables.lanes import default_lanes

_START_SECONDS = 20  # Ray, the workers' imports and the report.
_WORKER_BYTES = 0.8e9  # A Python process with PyTorch and timm loaded.
_PLATFORM_BYTES = 1.5e9  # The command, Ray and the mirror.
_HEAP_SLACK = 1.7  # Gradients in flight, and the gaps in a heap that is never given back.


@dataclass(frozen=True)
class Estimate:
    """`memory_bytes` is the sum over all nodes."""

    hardware: str
    at_once: int
    seconds: float
    memory_bytes: float
    disk_bytes: float


@dataclass(frozen=True)
class _Timed:
    """`slots` are worker processes, on GPUs if `device` says so."""

    hardware: str
    device: str
    slots: int
    costs: list[Cost]


def estimate(prepared: Prepared, fits: list[Fit], address: str | None = None) -> Estimate:
    """A search that is still to run counts as if none of its trials were stopped early."""
    fits = _with_search(prepared, fits)
    timed = _on_cluster(prepared, fits, address) if address else _here(prepared, fits)
    # A GPU's lanes share it; they are counted as if they took turns, which errs on the long side.
    workers = [0.0] * min(timed.slots, len(fits))
    for seconds in sorted((cost.seconds for cost in timed.costs), reverse=True):
        heapq.heapreplace(workers, workers[0] + seconds)
    at_once = min(len(workers) * default_lanes(timed.device), len(fits))
    largest = sum(sorted((cost.memory for cost in timed.costs), reverse=True)[:at_once])
    memory = _PLATFORM_BYTES + _WORKER_BYTES * len(workers) + _HEAP_SLACK * largest
    store = prepared.folder.output.store
    disk = sum(cost.disk for cost in timed.costs) + sum(_downloads(store, fits, timed.costs))
    return Estimate(timed.hardware, at_once, _START_SECONDS + max(workers), memory, disk)


def _downloads(store: Store, fits: list[Fit], costs: list[Cost]) -> list[float]:
    """Starting weights that the store lacks are about as large as a fit that starts from them."""
    stored = store.keys("weights")
    sizes = {fit.start: cost.disk for fit, cost in zip(fits, costs, strict=True) if fit.start and not fit.awaits}
    return [size for key, size in sizes.items() if key not in stored]


def _with_search(prepared: Prepared, fits: list[Fit]) -> list[Fit]:
    """Each arm's stand-in counts for its trials, and for the further repeats of its candidates."""
    plan, journal = prepared.plan, Journal.load(prepared.folder)
    left = [arm.budget - len(journal.ended(arm.id, arm.budget)) for arm in prepared.arms]
    if not (plan.spec.search and any(left)):
        return fits
    firsts = (plan.fits[trial.fit] for trial in plan.trials if trial.repeat == 0)
    later = [plan.fits[trial.fit] for trial in plan.trials if trial.repeat]
    searched = [fit for fit, count in zip(firsts, left, strict=True) for _ in range(count)]
    return searched + [fit for fit in fits if fit.key not in plan.trials_by_fit] + later * plan.spec.search.confirm


def _here(prepared: Prepared, fits: Sequence[Fit]) -> _Timed:
    node = Node(os.cpu_count() or 1, torch.cuda.device_count())
    request = choose_request(prepared.plan.spec.resources, [node], max(len(prepared.plan.fits), len(fits)))
    device = "cuda" if request.gpu else "cpu"
    costs = time_fits(prepared.folder.output.store, fits, device, request.threads)
    return _Timed(describe([node]), device, request.slots(node), costs)


def _on_cluster(prepared: Prepared, fits: Sequence[Fit], address: str) -> _Timed:
    folder, plan = prepared.folder, prepared.plan
    folder.output.store.share_pixels({fit.pixels for fit in fits})
    folder.path.mkdir(parents=True, exist_ok=True)
    with training(folder, address, methods_of(plan.spec)) as trainer:
        trainer.submit("study.execution.timing:time_keys", plan, keys=[fit.key for fit in fits])
        while trainer.busy():
            time.sleep(0.2)
    device, slots, costs = trainer.answer
    return _Timed(str(trainer.resources), device, slots, [Cost(*cost) for cost in costs])
