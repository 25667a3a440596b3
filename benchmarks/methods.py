"""Every method at its defaults on one core, on small and on large images: python -m benchmarks.methods [METHOD ...]

Backbones start from random weights, and batches have 8 images. The last column is the share of a step that is
spent in convolutions and matrix products; what remains is all that better plumbing could save.
"""

import itertools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from torch.profiler import profile

from benchmarks.steps import noise_job
from study.execution.resources import KEPT_HEAP
from trainables.engine.loop import Run
from trainables.engine.runtime import choose_runtime
from trainables.registry import METHODS

SIZES = (40, 96)


def measure(name, size):
    params = {"image_size": size, "weights": "none", "batch_size": 8, "steps": 1000}
    job = noise_job(name, params, images=48, epoch_steps=6)
    run, step, share = Run(job, choose_runtime(job.config, "cpu")), "", ""
    if run.schedule.steps:
        steps = run.steps()
        for _ in range(3):
            next(steps)
        with profile() as profiler:
            next(steps)
        times = {event.key: event.self_cpu_time_total for event in profiler.key_averages()}
        arithmetic = sum(spent for key, spent in times.items() if "conv" in key or key.endswith("mm"))
        began = time.perf_counter()
        next(steps)
        step, share = f"{1000 * (time.perf_counter() - began):,.0f}", f"{arithmetic / sum(times.values()):.0%}"
    return f"| {name} | {size} | {step} | {1000 * run.finish().score_seconds:.1f} | {share} |"


if __name__ == "__main__":
    print("| method | size | ms a step | ms to score an image | arithmetic |\n|---|---|---|---|---|")
    os.environ.update(KEPT_HEAP)
    cases = itertools.product(sys.argv[1:] or METHODS, SIZES)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        for row in worker.map(measure, *zip(*cases, strict=True)):
            print(row, flush=True)
