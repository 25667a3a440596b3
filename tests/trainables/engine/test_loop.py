import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.trainables.test_methods import TINY
from tests.trainables.toy import DEVICES, scripted, toy_job, train, with_pixels
from trainables import Method, Training
from trainables.classifier import Classifier
from trainables.engine.cases import CasePixels
from trainables.engine.lanes import run_in_lanes
from trainables.engine.loop import Run
from trainables.engine.runtime import Runtime, best_precision, choose_runtime
from trainables.engine.schedule import Schedule
from trainables.registry import METHODS, load_method

SMALL = {"backbone": "resnet12", "weights": "none", "image_size": 16, "epochs": 3}


class DrawsOnTheHost(Classifier):
    """Uses each generator that a user's method might."""

    def step(self, images, labels):
        draws = [torch.distributions.Beta(2, 2).sample().item(), np.random.normal(), random.gauss(0, 1)]
        return super().step(images + 0.1 * sum(draws), labels)


def drawing_job(seed=0):
    return replace(toy_job("classifier", seed=seed, **SMALL), method=DrawsOnTheHost)


def test_outputs_come_from_the_first_best_epoch():
    job = toy_job("classifier", **SMALL | {"epochs": 4})
    _, outcome = train(job, kind=scripted([0.1, 0.9, 0.9, 0.2]))
    _, stopped_there = train(toy_job("classifier", **SMALL | {"epochs": 2}), kind=scripted([0.1, 0.9]))
    assert outcome.epoch == 2
    for part in ("val", "test"):
        np.testing.assert_array_equal(outcome.outputs[part], stopped_there.outputs[part])


def test_an_undefined_score_never_beats_a_defined_one():
    _, outcome = train(toy_job("classifier", **SMALL), kind=scripted([np.nan, 0.0, np.nan]))
    assert outcome.epoch == 2


def test_test_images_change_nothing_but_their_own_outputs():
    job = toy_job("classifier", **SMALL)
    pixels = job.data.pixels.copy()
    pixels[job.test] = 0
    (run, outcome), (other_run, other) = train(job), train(with_pixels(job, pixels, "blank test"))
    assert run.position.history == other_run.position.history
    np.testing.assert_array_equal(outcome.outputs["val"], other.outputs["val"])


@pytest.mark.parametrize(("name", "params"), [("classifier", SMALL), ("transfer", TINY["transfer"] | {"epochs": 1})])
def test_cases_reach_their_pixels_through_the_offsets(name, params):
    job = toy_job(name, **params)
    pixels = np.concatenate([np.zeros_like(job.data.pixels[:5]), job.data.pixels])
    shifted = replace(job, data=CasePixels(pixels, job.data.offsets + 5, key="shifted"))
    np.testing.assert_array_equal(train(shifted)[1].outputs["test"], train(job)[1].outputs["test"])
    with pytest.raises(ValueError, match="one image per case"):
        CasePixels(pixels, np.array([0, 2]), key="a volume")


@pytest.mark.parametrize("device", DEVICES)
def test_draws_on_the_host_are_seeded_and_resume_and_leave_the_callers_generators_alone(device):
    def next_draws():
        return torch.rand(1).item(), torch.rand(1, device=device).item(), np.random.rand(), random.random()

    def seed_all(seed):
        torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)

    seed_all(1)
    expected = next_draws()
    seed_all(1)
    whole = train(drawing_job(), device)[1]
    assert next_draws() == expected
    seed_all(2)
    resumed = train(drawing_job(), device, resume=train(drawing_job(), device, stop_at=7)[1])[1]
    np.testing.assert_array_equal(resumed.outputs["test"], whole.outputs["test"])


def test_a_subclass_inherits_no_promise_that_it_may_break():
    class OwnRule(Classifier):
        @classmethod
        def decide(cls, config, task, outputs, notes):
            return outputs, outputs.argmin(1)

    assert Classifier.capturable and not DrawsOnTheHost.capturable
    assert DrawsOnTheHost.gives_probabilities and not OwnRule.gives_probabilities
    assert [name for name in METHODS if not load_method(name).capturable] == ["untrained_encoder", "random_forest"]


def test_resumes_bit_for_bit_in_bf16_and_channels_last():
    job, runtime = toy_job("classifier", **SMALL | {"epochs": 1}), Runtime("cpu", "bf16", channels_last=True)
    _, state = train(job, runtime=runtime, stop_at=3)
    whole, resumed = train(job, runtime=runtime)[1], train(job, runtime=runtime, resume=state)[1]
    np.testing.assert_array_equal(resumed.outputs["test"], whole.outputs["test"])


class Steep(Method):
    """Its gradients overflow fp16 at the first loss scale."""

    Config, capturable = Training, True

    def __init__(self, config, task):
        super().__init__(config, task)
        self.net = torch.nn.Linear(config.image_size**2, 2)
        self.optimizer = self.add_optimizer(self.net, clip_norm=None if config.optimizer == "adam" else 1.0)

    def step(self, images, labels):
        loss = 4000 * torch.nn.functional.cross_entropy(self.score(images), labels)
        self.optimizer.minimize(loss)
        return {"class": loss}

    def score(self, images):
        return self.net(images.flatten(1))


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "sgd"])
@pytest.mark.parametrize("device", DEVICES)
def test_fp16_lowers_its_loss_scale_learns_and_resumes_bit_for_bit(device, optimizer):
    config = Training(image_size=16, epochs=8, lr=0.01, precision="fp16", optimizer=optimizer)
    job = replace(toy_job("classifier", **SMALL), method=Steep, config=config)
    _, state = train(job, device, stop_at=9)
    assert state[1]["optimizer0:scaler.scale"] < 100
    (run, whole), (resumed_run, resumed) = train(job, device), train(job, device, resume=state)
    assert (whole.outputs["test"].argmax(1) == job.labels[job.test]).all()
    assert resumed_run.position.history == run.position.history
    np.testing.assert_array_equal(resumed.outputs["test"], whole.outputs["test"])


@pytest.mark.parametrize(("capability", "precision"), [((8, 9), "bf16"), ((7, 5), "fp16"), ((6, 1), "fp32")])
def test_a_card_trains_in_the_best_precision_that_it_has(monkeypatch, capability, precision):
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: capability)
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda including_emulation: capability >= (8, 0))
    assert best_precision("cuda") == precision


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
def test_a_fit_computes_the_same_alone_as_beside_others(device):
    jobs = [*map(drawing_job, (0, 1)), *(toy_job("classifier", seed=seed, **SMALL) for seed in (2, 3))]
    outputs = {}

    def fit(job):
        run = Run(job, choose_runtime(job.config, device))
        yield from run.steps()
        outputs[job.seed] = run.finish().outputs["test"]

    run_in_lanes(map(fit, jobs), device, lanes=3)
    for job in jobs:
        np.testing.assert_array_equal(outputs[job.seed], train(job, device)[1].outputs["test"])
    assert not np.array_equal(outputs[0], outputs[1])


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in METHODS if load_method(name).capturable])
def test_graphed_steps_equal_eager_steps(name):
    job = toy_job(name, **TINY[name])
    runtime = choose_runtime(job.config, "cuda")
    graphed_run, graphed = train(job, runtime=runtime)
    eager_run, eager = train(job, runtime=replace(runtime, graphs=False))
    assert graphed_run._graphed._graphs
    assert graphed_run.position.history == eager_run.position.history
    np.testing.assert_array_equal(graphed.outputs["test"], eager.outputs["test"])


class WaitsForTheDevice(Classifier):
    def step(self, images, labels):
        return super().step(images / images.abs().max().item(), labels)


@pytest.mark.gpu
@pytest.mark.parametrize("method", [WaitsForTheDevice, DrawsOnTheHost])
def test_a_step_that_cannot_be_captured_runs_eagerly(method):
    job = replace(toy_job("classifier", **SMALL), method=method)
    mistaken = type("Mistaken", (method,), {"capturable": True})
    run, outcome = train(replace(job, method=mistaken), "cuda")
    assert not run._graphed._graphs
    np.testing.assert_array_equal(outcome.outputs["test"], train(job, "cuda")[1].outputs["test"])
