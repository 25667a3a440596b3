"""Milliseconds a training step under each choice of precision, memory format, graphs and lanes.

    python -m benchmarks.steps METHOD [KEY=VALUE ...]

These measurements are what `trainables.runtime` derives its rule from.
"""

import ast
import contextlib
import sys
import time

import numpy as np
import torch

from trainables import Task
from trainables.lanes import run_in_lanes
from trainables.loop import Job, Run
from trainables.registry import load_method
from trainables.runtime import Runtime

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def time_steps(
    name, params, runtime, lanes=1, steps=40 if DEVICE == "cuda" else 5, warm_up=12 if DEVICE == "cuda" else 2
):
    """Milliseconds a step, over all lanes, and the GPU memory that a lane reserved, in GB."""
    method = load_method(name)
    config = method.Config(**params)
    rng, size = np.random.default_rng(0), config.image_size
    pixels = rng.integers(0, 256, (64, 1, size, size), np.uint8)
    rows, labels = np.resize(np.arange(64), 1000 * config.batch_size), np.arange(64) % 2
    job = Job(method, config, Task(("a", "b"), 1, 1), pixels, size, labels, rows, rows, rows, 0, dict, "accuracy")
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
