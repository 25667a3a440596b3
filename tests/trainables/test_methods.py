"""What every registered method must do."""

import functools
import gc
import weakref

import numpy as np
import pytest

from tests.trainables.toy import toy_job, train, with_pixels
from trainables import Training
from trainables.engine.trained import TrainedNetwork
from trainables.registry import METHODS, load_method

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

pytestmark = [
    pytest.mark.parametrize(
        ("device", "precision"),
        [
            *(("cpu", precision) for precision in ("fp32", "bf16")),
            *(pytest.param("cuda", precision, marks=pytest.mark.gpu) for precision in ("fp32", "bf16", "fp16")),
        ],
    ),
    pytest.mark.parametrize("name", [*METHODS, *VARIANTS]),
]


@functools.cache
def trained(name, precision, device):
    method = name.partition("/")[0]
    params = TINY[method] | VARIANTS.get(name, {})
    if issubclass(load_method(method).Config, Training):
        params["precision"] = precision
    elif precision != "fp32":
        pytest.skip("a method without steps runs in float32")
    if not load_method(method).is_one_class:
        job = toy_job(method, **params)
        return job, *train(job, device)
    # A detector's threshold is its largest training distance, which takes many images to be steady. It tells images
    # apart by how their values spread, so the noise must not outweigh the spot. test_learning.py shows that it learns.
    job = toy_job(method, images=384, **params)
    pixels = job.data.pixels
    job = with_pixels(job, np.where(pixels < 130, pixels // 4, 200 + (pixels - 130) // 4), "quiet")
    return job, *train(job, device)


def test_beats_chance(name, precision, device):
    job, run, outcome = trained(name, precision, device)
    assert run.runtime.precision == precision
    scores, predicted = job.method.decide(job.config, job.task, outcome.outputs["test"], outcome.notes)
    assert scores.shape == (len(job.test), 2)
    assert (predicted == job.labels[job.test]).mean() >= 0.85


def test_resumes_where_it_stopped(name, precision, device):
    job, run, outcome = trained(name, precision, device)
    if run.schedule.steps == 0:
        pytest.skip("a method without steps has nothing to resume")
    _, state = train(job, device, stop_at=run.schedule.steps - 3)
    resumed_run, resumed = train(job, device, resume=state)
    assert len(resumed_run.position.history) == len(run.position.history)
    np.testing.assert_array_equal(resumed.outputs["test"], outcome.outputs["test"])
    assert resumed_run.position.history == run.position.history


def test_a_fit_is_freed_without_the_cycle_collector_which_workers_rarely_run(name, precision, device):
    job, run, _ = trained(name, precision, device)
    gc.disable()
    try:
        method = weakref.ref(train(job, device, stop_at=min(2, run.schedule.steps))[0].method)
        assert method() is None
    finally:
        gc.enable()


def test_kept_weights_give_the_stored_outputs_on_a_cpu(name, precision, device):
    job, _, outcome = trained(name, precision, device)
    network = TrainedNetwork(job.method, job.config, job.task, outcome.weights)
    for part, cases in {"val": job.val, "test": job.test}.items():
        np.testing.assert_allclose(network.outputs(job.data.of(cases)), outcome.outputs[part], rtol=1e-4, atol=1e-4)
