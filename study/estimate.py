"""What the missing fits will cost on this machine, from a few timed steps of each distinct shape."""

import heapq
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from study.fit import Fit
from study.store import Store
from study.worker import job_for
from trainables.lanes import default_lanes, run_in_lanes
from trainables.loop import Run
from trainables.runtime import choose_runtime

_START_SECONDS = 12  # Ray, the workers' imports and the report.
_WORKER_BYTES = 0.7e9  # A Python process with PyTorch and timm loaded.
_TIMED_SECONDS = 0.3
_BEST_WORK_A_CORE_SECOND = 150
_SAMPLE = 16


@dataclass(frozen=True)
class Estimate:
    device: str
    at_once: int
    seconds: float
    memory_bytes: float
    disk_bytes: float


@dataclass(frozen=True)
class _Shape:
    """Seconds to set a fit up, to take a step and to score an image; bytes held while training, and kept after."""

    set_up: float
    step: float
    score: float
    memory: float
    kept: float


def least_cpu_days(fits: list[Fit]) -> float:
    """A lower bound from arithmetic alone, cheap enough to work out ahead of every run."""
    return sum(fit.work for fit in fits) / _BEST_WORK_A_CORE_SECOND / min(os.cpu_count() or 1, 8 * len(fits)) / 86400


def estimate(store: Store, fits: list[Fit]) -> Estimate:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    cores = os.cpu_count() or 1
    threads = 1 if device == "cuda" else max(cores // len(fits), 1)
    shapes: dict[tuple, _Shape] = {}
    costs = []
    for fit in fits:
        job = job_for(store, replace(fit, start=None))
        batch = getattr(job.config, "batch_size", 0)
        identity = (fit.method, fit.pixels, job.config.work(), batch, fit.params.get("backbone"))
        if identity not in shapes:
            run_in_lanes([_time(store, fit, device, threads, shapes, identity)], device)
        shape, epochs = shapes[identity], fit.steps * batch / len(job.train)
        scored = len(job.val) * (max(epochs, 1) if job.method.selects_epoch else 1) + len(job.test)
        costs.append((shape.set_up + fit.steps * shape.step + scored * shape.score, shape))

    # A GPU's lanes share it; they are counted as if they took turns, which errs on the long side.
    workers = [0.0] * (torch.cuda.device_count() if device == "cuda" else min(cores // threads, len(fits)))
    for seconds in sorted((seconds for seconds, _ in costs), reverse=True):
        heapq.heapreplace(workers, workers[0] + seconds)
    at_once = min(len(workers) * default_lanes(device), len(fits))
    largest = sorted((shape.memory for _, shape in costs), reverse=True)[:at_once]
    memory = sum(largest) + _WORKER_BYTES * len(workers)
    disk = sum(shape.kept for _, shape in costs) + sum(largest)
    return Estimate(device, at_once, _START_SECONDS + max(workers), memory, disk)


def _time(store: Store, fit: Fit, device: str, threads: int, shapes: dict, identity: tuple) -> Iterator[None]:
    """Runs the real loop on a few images, repeated, so that a frozen encoder need not see them all."""
    job = job_for(store, replace(fit, start=None))
    rows = job.train[np.linspace(0, len(job.train) - 1, _SAMPLE).astype(int)]
    few, batch = np.arange(_SAMPLE), getattr(job.config, "batch_size", 1)
    sample = replace(
        job, pixels=job.pixels[rows], pixels_key=object(), labels=job.labels[rows], train=np.resize(few, 4000 * batch)
    )

    def clock() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    began = clock()
    run = Run(replace(sample, val=few, test=few), choose_runtime(job.config, device, threads))
    built, steps, activations = clock(), run.steps(), {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        activations[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        next(steps, None)
    for _ in range(3 if device == "cuda" else 0):  # Past the capture of its graph.
        next(steps, None)
    warm, count = clock(), 0
    while count < 2 or clock() - warm < _TIMED_SECONDS:
        next(steps, None)
        count += 1
    stepped = clock()
    run.method.eval()
    with torch.no_grad():
        encoded = [run.method.encode(run.feed.images(torch.tensor(few, device=device)))]
        embedded = clock()
        if run.schedule.steps and job.method.selects_epoch:
            run.method.score(*encoded)
    weights = sum(weight.nbytes * (5 if weight.requires_grad else 2) for weight in run.method.parameters())
    shapes[identity] = _Shape(
        set_up=min(built - began, 1) + (embedded - stepped) / _SAMPLE * len(job.labels),
        step=(stepped - warm) / count,
        score=(clock() - embedded) / _SAMPLE,
        memory=weights + sum(activations.values()),
        kept=sum(tensor.nbytes for tensor in run.method.weights().values()),
    )
    yield
