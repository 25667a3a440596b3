"""What each fit will cost on this node, from a few timed steps of each distinct shape."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from study.plan.fit import Fit
from study.store.entries import Store
from study.worker.job import job_for
from trainables.engine.cases import CasePixels, one_image_each
from trainables.engine.feed import no_cache
from trainables.engine.lanes import run_in_lanes
from trainables.engine.loop import Job, Run
from trainables.engine.runtime import choose_runtime
from trainables.engine.schedule import Schedule
from trainables.registry import load_method

_TIMED_SECONDS = 0.3
_SAMPLE = 8


@dataclass(frozen=True)
class Cost:
    """Bytes of `memory` are held while the fit trains, and bytes of `disk` are kept after."""

    seconds: float
    memory: float
    disk: float


@dataclass(frozen=True)
class _Shape:
    """Seconds to build the networks, to take a step, and to encode and to score an image."""

    build: float
    step: float
    encode: float
    score: float
    is_frozen: bool
    memory: float
    disk: float


def time_fits(store: Store, fits: Sequence[Fit], device: str, threads: int) -> list[Cost]:
    shapes: dict[tuple, _Shape] = {}
    sizes = functools.cache(lambda key: {n: len(rows) for n, rows in store.require("splits", key).arrays.items()})
    costs = []
    encoded = set()
    for fit in fits:
        method = load_method(fit.method)
        config = method.Config.from_params(fit.params)
        backbone = method.backbone_use(config)
        identity = (fit.method, fit.pixels, config.work(), config.images_per_step(), backbone and backbone.name)
        if identity not in shapes:
            job = job_for(store, replace(fit, start=None))
            run_in_lanes([_time(job, device, threads, shapes, identity)], device)
        shape = shapes[identity]
        size = sizes(fit.split)
        rounds = fit.steps / Schedule.of(config, size["train"]).round_steps if method.selects_epoch else 1
        scored = size["val"] * max(rounds, 1) + size["test"]
        if shape.is_frozen:
            features = (fit.pixels, fit.start or fit.key)
            seconds = scored * shape.score + size["labels"] * shape.encode * (features not in encoded)
            encoded.add(features)
        else:
            seconds = scored * (shape.encode + shape.score)
        costs.append(Cost(shape.build + fit.steps * shape.step + seconds, shape.memory, shape.disk))
    return costs


def _time(job: Job, device: str, threads: int, shapes: dict[tuple, _Shape], identity: tuple) -> Iterator[None]:
    """Runs the real loop on a few images, repeated, so that a frozen encoder need not see them all."""
    cases = job.train[np.linspace(0, len(job.train) - 1, _SAMPLE).astype(int)]
    few = np.arange(_SAMPLE)
    sample = replace(
        job,
        data=CasePixels(job.data.of(cases), one_image_each(_SAMPLE), key=identity),
        labels=job.labels[cases],
        train=np.resize(few, 4000 * max(job.config.images_per_step(), 1)),
        val=few,
        test=few,
        feature_cache=no_cache,
    )

    def clock() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    began = clock()
    run = Run(sample, choose_runtime(job.config, device, threads))
    built = clock()
    steps = run.steps()
    activations = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        activations[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        next(steps, None)
    for _ in range(3 if device == "cuda" else 0):  # Past the capture of its graph.
        next(steps, None)
    warm = clock()
    count = 0
    while count < 2 or clock() - warm < _TIMED_SECONDS:
        next(steps, None)
        count += 1
    stepped = clock()
    run.method.eval()
    with torch.no_grad():
        inputs = run.method.encode(run.feed.images(torch.tensor(few, device=device)))
        encoded = clock()
        if run.schedule.steps and job.method.selects_epoch:
            run.method.score(inputs)
    weights = sum(weight.nbytes * (5 if weight.requires_grad else 2) for weight in run.method.parameters())
    shapes[identity] = _Shape(
        build=min(built - began, 1),
        step=(stepped - warm) / count,
        encode=(encoded - stepped) / _SAMPLE,
        score=(clock() - encoded) / _SAMPLE,
        is_frozen=run.method.encoder_key() is not None,
        memory=weights + sum(activations.values()),
        disk=sum(tensor.nbytes for tensor in run.method.weights().values()),
    )
    yield
