"""What every registered method must do."""

import functools

import numpy as np
import pytest
import torch

from tests.trainables.toy import DEVICES, toy_job, train
from trainables.feed import as_images
from trainables.registry import METHODS

_RESNET = {"backbone": "resnet12", "weights": "none", "image_size": 16, "epochs": 10}
TINY = {"classifier": _RESNET | {"hard_fraction": 0.25}, "auxcnn": _RESNET}

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.parametrize("name", METHODS)]


@functools.cache
def trained(name, device):
    job = toy_job(name, **TINY[name])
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


def test_kept_weights_give_the_stored_outputs(name, device):
    job, run, outcome = trained(name, device)
    torch.manual_seed(1)
    method = job.method(job.config, job.task)
    method.load_weights({key: torch.from_numpy(value) for key, value in outcome.weights.items()})
    method.eval()
    with torch.no_grad():
        outputs = method.score(method.encode(as_images(torch.from_numpy(job.pixels[job.test]), run.runtime)))
    tolerance = 1e-4 if device == "cpu" else 2e-2  # A GPU convolves in TF32.
    np.testing.assert_allclose(outputs, outcome.outputs["test"], rtol=tolerance, atol=tolerance)
