"""Milliseconds a training step under each choice of precision, memory format, graphs and lanes.

    python -m benchmarks.steps METHOD [KEY=VALUE ...]

These measurements are what `trainables.engine.runtime` derives its rule from.
"""

import ast
import contextlib
import sys
import time

import numpy as np
import torch

from trainables import Task
from trainables.engine.cases import CasePixels, one_image_each
from trainables.engine.lanes import run_in_lanes
from trainables.engine.loop import Job, Run
from trainables.engine.runtime import Runtime
from trainables.registry import load_method

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def noise_job(name, params, images, epoch_steps):
    """A fit on that many images of noise. Parameters that the method lacks are dropped."""
    method = load_method(name)
    config = method.Config.from_params(params)
    size, cases = config.image_size, np.arange(images)
    pixels = np.random.default_rng(0).integers(0, 256, (images, 1, size, size), np.uint8)
    data = CasePixels(pixels, one_image_each(images), key=(images, size))
    train = np.resize(cases, max(epoch_steps * config.images_per_step(), images))
    return Job(method, config, Task(("a", "b"), 1, 1), data, cases % 2, train, cases, cases, 0, "accuracy")


def time_steps(
    name, params, runtime, lanes=1, steps=40 if DEVICE == "cuda" else 5, warm_up=12 if DEVICE == "cuda" else 2
):
    """Milliseconds a step, over all lanes, and the GPU memory that a lane reserved, in GB."""
    job = noise_job(name, params, images=64, epoch_steps=1000)
    marks = []

    def fit(is_last):
        for step, _ in enumerate(Run(job, runtime).steps(), 1):
            if is_last and step in (warm_up, warm_up + steps):
                torch.get_device_module(DEVICE).synchronize()
                marks.append((time.perf_counter(), torch.cuda.memory_reserved() if DEVICE == "cuda" else 0))
            if step == warm_up + steps:
                return
            yield

    torch.cuda.empty_cache()
    run_in_lanes([fit(lane == lanes - 1) for lane in range(lanes)], DEVICE, lanes)
    return 1000 * (marks[1][0] - marks[0][0]) / steps / lanes, marks[0][1] / lanes / 1e9


def main(name, *settings):
    params = dict(setting.split("=") for setting in settings)
    for key, text in params.items():
        with contextlib.suppress(ValueError):
            params[key] = ast.literal_eval(text)
    graphs = DEVICE == "cuda"
    choices = [(precision, last, graphs, 1) for precision in ("fp32", "bf16") for last in (False, True)]
    if graphs:
        choices += [("bf16", True, False, 1), ("bf16", True, True, 4), ("bf16", True, True, 8)]
    print("| precision | channels-last | graphs | lanes | ms a step | GB a fit |\n|---|---|---|---|---|---|")
    for precision, last, graphed, lanes in choices:
        milliseconds, memory = time_steps(name, params, Runtime(DEVICE, precision, last, 1, graphed), lanes)
        print(f"| {precision} | {last} | {graphed} | {lanes} | {milliseconds:.2f} | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
