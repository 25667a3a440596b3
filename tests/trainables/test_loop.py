from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.trainables.test_methods import TINY
from tests.trainables.toy import DEVICES, toy_job, train
from trainables import Training
from trainables.lanes import run_in_lanes
from trainables.loop import Run
from trainables.registry import METHODS, load_method
from trainables.runtime import Runtime, choose_runtime
from trainables.schedule import Schedule

SMALL = {"backbone": "resnet12", "weights": "none", "image_size": 16, "epochs": 3}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def scripted(job, scores):
    """The job, with these validation scores in turn."""
    remaining = iter(scores)
    return replace(job, measure=lambda *_: {"accuracy": next(remaining)})


def test_outputs_come_from_the_first_best_epoch():
    job = toy_job("classifier", **SMALL | {"epochs": 4})
    _, outcome = train(scripted(job, [0.1, 0.9, 0.9, 0.2]))
    _, stopped_there = train(scripted(toy_job("classifier", **SMALL | {"epochs": 2}), [0.1, 0.9]))
    assert outcome.epoch == 2
    for part in ("val", "test"):
        np.testing.assert_array_equal(outcome.outputs[part], stopped_there.outputs[part])


def test_an_undefined_score_never_beats_a_defined_one():
    _, outcome = train(scripted(toy_job("classifier", **SMALL), [np.nan, 0.0, np.nan]))
    assert outcome.epoch == 2


def test_test_images_change_nothing_but_their_own_outputs():
    job = toy_job("classifier", **SMALL)
    pixels = job.pixels.copy()
    pixels[job.test] = 0
    (run, outcome), (other_run, other) = train(job), train(replace(job, pixels=pixels))
    assert run.position.history == other_run.position.history
    np.testing.assert_array_equal(outcome.outputs["val"], other.outputs["val"])


def test_resumes_bit_for_bit_in_bf16_and_channels_last():
    job, runtime = toy_job("classifier", **SMALL | {"epochs": 1}), Runtime("cpu", "bf16", channels_last=True)
    _, state = train(job, runtime=runtime, stop_at=3)
    whole, resumed = train(job, runtime=runtime)[1], train(job, runtime=runtime, resume=state)[1]
    np.testing.assert_array_equal(resumed.outputs["test"], whole.outputs["test"])


@pytest.mark.parametrize(
    ("budget", "images", "expected"),
    [
        ({"epochs": 3}, 17, (6, 2, 2)),  # The last batch, of one image, is dropped.
        ({"epochs": 3}, 18, (9, 3, 3)),
        ({"epochs": 3, "steps": 4}, 18, (4, 3, 3)),
        ({"epochs": None, "steps": 1000}, 16, (1000, 2, 20)),
    ],
)
def test_schedule(budget, images, expected):
    assert Schedule.of(Training(batch_size=8, **budget), images) == Schedule(*expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_fit_computes_the_same_alone_as_in_company(device):
    jobs, outputs = [toy_job("classifier", seed=seed, **SMALL) for seed in range(3)], {}

    def fit(job):
        run = Run(job, choose_runtime(job.config, device))
        yield from run.steps()
        outputs[job.seed] = run.finish().outputs["test"]

    run_in_lanes(map(fit, jobs), device, lanes=2)
    for job in jobs:
        np.testing.assert_array_equal(outputs[job.seed], train(job, device)[1].outputs["test"])
    assert not np.array_equal(outputs[0], outputs[1])


@needs_gpu
@pytest.mark.parametrize("name", [name for name in METHODS if load_method(name).capturable])
def test_graphed_steps_equal_eager_steps(name):
    job = toy_job(name, **TINY[name])
    runtime = choose_runtime(job.config, "cuda")
    graphed_run, graphed = train(job, runtime=runtime)
    eager_run, eager = train(job, runtime=replace(runtime, graphs=False))
    assert graphed_run._graphed._graphs
    assert graphed_run.position.history == eager_run.position.history
    np.testing.assert_array_equal(graphed.outputs["test"], eager.outputs["test"])
