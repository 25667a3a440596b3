"""What every registered method must do."""

import dataclasses
import functools
import gc
import weakref

import numpy as np
import pytest
import torch

from tests.trainables.toy import DEVICES, toy_job, train
from trainables.feed import as_images
from trainables.registry import METHODS

_RESNET = {"backbone": "resnet12", "weights": "none", "image_size": 16, "epochs": 10}
_ACGAN = {"image_size": 16, "width": 8, "batch_size": 16, "epochs": 15, "lr": 1e-3}
_DETECTOR = {"image_size": 16, "width": 4, "steps": 30, "batch_size": 8}
TINY = {
    "classifier": _RESNET | {"hard_fraction": 0.25},
    "auxcnn": _RESNET | {"epochs": 8},
    "acgan": _ACGAN,
    "bigan": _DETECTOR | {"latent": 64},
    "cyclegan": _DETECTOR | {"blocks": 1, "steps": 12},
    "autoencoder": _DETECTOR | {"image_size": 32, "width": 8},
    "untrained_encoder": {"image_size": 16, "width": 4},
    "transfer": _RESNET | {"hard_fraction": 0.25, "batch_size": 8},
    "random_forest": {"image_size": 16, "trees": 20},
}
VARIANTS = {
    "acgan/odena": {
        "architecture": "odena",
        "width": 2,
        "optimizer": "adagrad",
        "lr": 5e-3,
        "batch_size": 8,
        "dropout": 0.1,
        "epochs": 30,
    },
    "acgan/control": {"generator": False},
    "bigan/wasserstein": {"gan_loss": "wasserstein"},
    "cyclegan/wasserstein": {"gan_loss": "wasserstein", "critic_steps": 2},
    "autoencoder/pb_cae": {"architecture": "pb_cae", "latent": 16, "density": "latent"},
    "transfer/all_layers": {"frozen": False, "head": "linear", "lr": 1e-3},
}

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.parametrize("name", [*METHODS, *VARIANTS])]


@functools.cache
def trained(name, device):
    method = name.partition("/")[0]
    job = toy_job(method, **TINY[method] | VARIANTS.get(name, {}))
    # The detectors tell images apart by how their values spread, so the noise must not outweigh the spot.
    pixels = np.where(job.pixels < 130, job.pixels // 4, 200 + (job.pixels - 130) // 4)
    job = dataclasses.replace(job, pixels=pixels, pixels_key=("quiet", job.pixels_key))
    return job, *train(job, device)


def test_beats_chance(name, device):
    job, _, outcome = trained(name, device)
    scores, predicted = job.method.decide(job.config, job.task, outcome.outputs["test"], outcome.notes)
    assert scores.shape == (len(job.test), 2)
    assert (predicted == job.labels[job.test]).mean() >= 0.85


def test_resumes_where_it_stopped(name, device):
    job, run, outcome = trained(name, device)
    if run.schedule.steps == 0:
        pytest.skip("a method without steps has nothing to resume")
    _, state = train(job, device, stop_at=run.schedule.steps - 3)
    resumed_run, resumed = train(job, device, resume=state)
    assert len(resumed_run.position.history) == len(run.position.history)
    np.testing.assert_array_equal(resumed.outputs["test"], outcome.outputs["test"])
    assert resumed_run.position.history == run.position.history


def test_a_fit_is_freed_without_the_cycle_collector_which_workers_rarely_run(name, device):
    job, run, _ = trained(name, device)
    gc.disable()
    try:
        method = weakref.ref(train(job, device, stop_at=min(2, run.schedule.steps))[0].method)
        assert method() is None
    finally:
        gc.enable()


def test_kept_weights_give_the_stored_outputs(name, device):
    job, run, outcome = trained(name, device)
    torch.manual_seed(1)
    method = job.method(job.config, job.task)
    method.load_weights({key: torch.from_numpy(value) for key, value in outcome.weights.items()})
    method.eval()
    with torch.no_grad():
        outputs = method.score(method.encode(as_images(torch.from_numpy(job.pixels[job.test]), run.runtime)))
    tolerance = 1e-4 if device == "cpu" else 2e-2  # Another device rounds otherwise.
    np.testing.assert_allclose(outputs, outcome.outputs["test"], rtol=tolerance, atol=tolerance)
