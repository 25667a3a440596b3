import dataclasses

import pytest
import torch

from tests.trainables.stepping import TASK, build, flat, step
from trainables.acgan import ACGANConfig
from trainables.bigan import BiGANConfig
from trainables.networks import autoencoder

SMALL = {"image_size": 16, "width": 4}


def count(*networks):
    return sum(weight.numel() for network in networks for weight in network.parameters())


def test_the_networks_have_the_papers_parameter_counts():
    with torch.device("meta"):
        acgan = build("acgan", dataclasses.replace(TASK, channels=3))
        bigan, cyclegan = build("bigan"), build("cyclegan")
        hb_dcae, pb_cae = (autoencoder.encoder(3, (200, 300), 64, latent) for latent in (None, 128))
    assert (count(acgan.generator), count(acgan.discriminator)) == (3_576_704, 3_281_859)
    assert (count(bigan.generator), count(bigan.encoder)) == (82_753_665, 82_515_072)
    assert count(bigan.discriminator) == 83_826_561
    assert count(cyclegan.encoder, cyclegan.decoder) == count(cyclegan.to_image) == 35_264_003
    assert count(cyclegan.image_judge) == count(cyclegan.noise_judge) == 6_960_321
    statistics = sum(x.numel() for name, x in cyclegan.encoder.named_buffers() if "running" in name)
    assert count(cyclegan.encoder) + statistics == 374_016
    assert (count(hb_dcae), count(pb_cae)) == (376_640, 31_096_768)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("acgan", {}),
        ("acgan", {"architecture": "odena"}),
        ("bigan", {}),
        ("cyclegan", {}),
        ("autoencoder", {}),
        ("autoencoder", {"architecture": "pb_cae"}),
    ],
)
def test_at_the_papers_image_size_the_pictures_are_as_large_as_the_input(name, params):
    method = build(name, **params, width=1, **({"latent": 4} if name == "bigan" else {})).eval()
    images = torch.zeros(2, 1, method.config.image_size, method.config.image_size)
    assert {picture.shape for picture in method.pictures(images).values()} == {images.shape}


def test_defaults_follow_the_variant_and_yield_to_the_user():
    critic = BiGANConfig(gan_loss="wasserstein")
    assert (critic.optimizer, critic.lr, critic.steps, critic.clip_weights) == ("rmsprop", 1e-5, 5 * 70_000, 0.01)
    assert (BiGANConfig().clip_norm, BiGANConfig(gan_loss="ls").clip_norm) == (0, 10)
    assert ACGANConfig(architecture="odena", optimizer="adagrad").lr == 5e-3
    assert ACGANConfig(architecture="odena", optimizer="adagrad", lr=0.1).lr == 0.1
    assert (ACGANConfig().epochs, ACGANConfig(steps=10**6).epochs, BiGANConfig(epochs=3).steps) == (200, None, None)


@pytest.mark.parametrize("name", ["bigan", "cyclegan"])
def test_a_critic_stays_clipped_and_takes_five_steps_to_the_generators_one(name):
    method, moved = build(name, **SMALL, gan_loss="wasserstein", lr=1e-2), []
    for number in range(10):
        before = flat(method.encoder)
        step(method, number)
        moved.append(not torch.equal(flat(method.encoder), before))
        assert max(weight.abs().max() for weight in method.d_optimizer.weights) == torch.tensor(0.01)
    assert moved == [False, False, False, False, True] * 2


@pytest.mark.parametrize("name", ["acgan", "bigan", "cyclegan"])
def test_one_step_moves_every_layer(name):
    method = build(name, **SMALL)
    layers = {key: weight for key, weight in method.named_parameters() if weight.ndim > 1}
    before = {key: weight.detach().clone() for key, weight in layers.items()}
    step(method, 50)
    assert [key for key in layers if torch.equal(layers[key], before[key])] == []


def test_generated_images_leave_the_classifiers_statistics_alone():
    with_generator, control = build("acgan", **SMALL), build("acgan", **SMALL, generator=False)
    step(with_generator), step(control)
    buffers = (dict(method.discriminator.named_buffers()) for method in (with_generator, control))
    torch.testing.assert_close(*buffers, rtol=0, atol=0)


def test_the_source_loss_on_generated_images_starts_after_a_tenth_of_the_steps():
    def discriminator_loss(number):
        return step(build("acgan", **SMALL), number, given=(torch.zeros(8, 1, 16, 16), torch.arange(8) % 2))

    first, last_of_warm_up, after = (discriminator_loss(n)["discriminator"].item() for n in (0, 9, 10))
    assert first == last_of_warm_up == pytest.approx(after - 0.693, abs=0.05)
