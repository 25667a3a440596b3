"""Jobs on arrays that any method can learn. Needs only what `trainables` needs."""

import numpy as np
import pytest
import torch

from trainables import Task
from trainables.lanes import run_in_lanes
from trainables.loop import Job, Run
from trainables.registry import load_method
from trainables.runtime import choose_runtime

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def measure(labels, scores, predicted):
    return {"accuracy": float((labels == predicted).mean())}


def toy_job(name, images=96, seed=0, **params):
    """Class 1, the positive one, has a bright centre. Half the images train; a quarter each validate and test."""
    method = load_method(name)
    config = method.Config(**params)
    rng, size = np.random.default_rng(0), config.image_size
    labels = np.arange(images) % 2
    pixels = rng.uniform(0, 120, (images, 1, size, size))
    pixels[labels == 1, :, size // 4 : -size // 4, size // 4 : -size // 4] += 130
    parts = np.split(np.arange(images), [images // 2, images * 3 // 4])
    task = Task(("clear", "spot"), channels=1, positive=1)
    return Job(
        method, config, task, pixels.astype(np.uint8), ("toy", images, size), labels, *parts, seed, measure, "accuracy"
    )


def train(job, device="cpu", runtime=None, stop_at=None, resume=None):
    """The run and its outcome or, with `stop_at`, the run and a copy of its state after that step."""
    ended = []

    def fit():
        run = Run(job, runtime or choose_runtime(job.config, device))
        if resume:
            run.restore(*resume)
        for _ in run.steps():
            if run.position.step == stop_at:
                position, arrays = run.state()
                ended.append((run, (position, {name: array.copy() for name, array in arrays.items()})))
                return
            yield
        ended.append((run, run.finish()))

    run_in_lanes([fit()], runtime.device if runtime else device)
    return ended[0]
