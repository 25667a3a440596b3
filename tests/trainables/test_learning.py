"""The one-class methods learn what their losses ask. Their detector would tell the toy classes apart even untrained."""

import numpy as np
import pytest
import torch

from tests.trainables.stepping import batch, build, step
from tests.trainables.toy import toy_job, train
from trainables.engine.runtime import Runtime

SMALL = {"image_size": 16, "width": 4, "batch_size": 8, "lr": 2e-3}


def drawn(name, steps, **params):
    """The method's pictures after that many steps, each batch as (images, pixels), with the mean target image."""
    job = toy_job(name, **SMALL | params, steps=steps)
    run, _ = train(job, runtime=Runtime(), stop_at=steps)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        targets = torch.tensor(job.test[job.labels[job.test] == 1])
        pictures = run.method.train().pictures(run.feed.images(targets))
    return {name: batch.flatten(1).numpy() for name, batch in pictures.items()}


def error(pictures):
    """Of the reconstructions, as a share of the error of a flat image."""
    return np.square(pictures["reconstruction"] - pictures["input"]).mean() / pictures["input"].var()


def likeness(pictures):
    """The correlation of the mean generated image with the mean real one."""
    return np.corrcoef(pictures["generated"].mean(0), pictures["input"].mean(0))[0, 1]


@pytest.mark.parametrize("architecture", ["hb_dcae", "pb_cae"])
def test_an_autoencoder_learns_to_rebuild_unseen_images(architecture):
    before, after = (drawn("autoencoder", steps, architecture=architecture, latent=16) for steps in (1, 150))
    assert error(after) < 0.5 < 1 < error(before)


def test_bigans_generator_learns_the_target_class():
    before, after = (drawn("bigan", steps, latent=16) for steps in (1, 200))
    assert likeness(before) < 0.3 and likeness(after) > 0.7


def test_cyclegans_round_trip_learns_to_return_the_image():
    before, after = (drawn("cyclegan", steps, blocks=1) for steps in (1, 200))
    assert error(after) < 0.7 < 1 < error(before)


def test_cyclegans_discriminators_learn_to_tell_real_from_made_and_its_generators_to_fool_them():
    method = build("cyclegan", **SMALL | {"lr": 1e-4}, blocks=1, lambda_cycle=0)
    images = batch()[0]
    torch.manual_seed(1)
    noise = torch.empty_like(images).uniform_(-1, 1)

    @torch.no_grad()
    def errors():
        """For each discriminator: how far it is from answering 1 for real and 0 for made, and from 1 for made."""
        pairs = [
            (method.image_judge, images, method.to_image(noise)),
            (method.noise_judge, noise, method.to_noise(images)),
        ]
        verdicts = [(judge(real).numpy(), judge(made).numpy()) for judge, real, made in pairs]
        return np.array([[np.mean((real - 1) ** 2 + made**2), np.mean((made - 1) ** 2)] for real, made in verdicts])

    def change_without(idle):
        before = errors()
        idle.minimize = lambda loss: None
        torch.manual_seed(1)  # The step draws the same noise.
        step(method, given=(images, None))
        del idle.minimize
        return errors() - before

    assert (change_without(method.g_optimizer)[:, 0] < 0).all()
    assert (change_without(method.d_optimizer)[:, 1] < 0).all()
