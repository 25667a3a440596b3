"""Jobs on arrays that any method can learn. Needs only what `trainables` needs."""

from dataclasses import replace

import numpy as np
import pytest

from trainables import Task
from trainables.engine.cases import CasePixels, one_image_each
from trainables.engine.lanes import run_in_lanes
from trainables.engine.loop import Job, Run
from trainables.engine.runtime import choose_runtime
from trainables.registry import load_method

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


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
    data = CasePixels(pixels.astype(np.uint8), one_image_each(images), key=("toy", images, size))
    return Job(method, config, task, data, labels, *parts, seed, "accuracy")


def with_pixels(job, pixels, name):
    return replace(job, data=replace(job.data, pixels=pixels, key=(name, job.data.key)))


def scripted(scores):
    """A kind of run that gets these validation scores in turn."""
    remaining = iter(scores)

    class Scripted(Run):
        def measure(self, outputs):
            return {"accuracy": next(remaining)}

    return Scripted


def train(job, device="cpu", runtime=None, stop_at=None, resume=None, kind=Run):
    """The run and its outcome or, with `stop_at`, the run and a copy of its state after that step."""
    ended = []

    def fit():
        run = kind(job, runtime or choose_runtime(job.config, device))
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
