"""BiGAN as a one-class detector: an encoder learns to invert a generator of the target class."""

from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.method import Task
from trainables.networks import bigan as networks
from trainables.parts.adversarial_detector import AdversarialConfig, AdversarialDetector
from trainables.parts.losses import separation_loss


@dataclass(frozen=True, kw_only=True)
class BiGANConfig(AdversarialConfig):
    width: int = 128
    latent: int = 1024
    dropout: float = 0.3
    beta1: float = 0.1

    def __post_init__(self) -> None:
        if self.gan_loss == "ls":
            self.preset(clip_norm=10.0)
        super().__post_init__()
        self.require("latent", self.latent >= 2, "at least 2")
        self.require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")

    def iterations(self) -> int:
        return {"ce": 115_000, "ls": 140_000, "wasserstein": 70_000}[self.gan_loss]

    def work(self) -> float:
        return (10 + 9 / self.critic_steps) * 1.3 * (self.width * self.image_size / (128 * 100)) ** 2


class BiGAN(AdversarialDetector[BiGANConfig]):
    """Detects the target class from the features of a BiGAN's encoder."""

    Config = BiGANConfig
    capturable = True

    def __init__(self, config: BiGANConfig, task: Task) -> None:
        super().__init__(config, task)
        shape = task.channels, config.image_size, config.width, config.latent
        self.encoder = networks.encoder(*shape)
        self.generator = networks.generator(*shape)
        self.discriminator = networks.Discriminator(*shape, config.dropout)
        self.add_optimizers([self.encoder, self.generator], [self.discriminator])

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        kind, noise = self.config.gan_loss, self._noise(images)
        with torch.set_grad_enabled(self.generators_learn):
            pictures = torch.cat([images, self.generator(noise)])
            latents = torch.cat([self.encoder(images), noise])

        encoded, generated = self.discriminator(pictures.detach(), latents.detach()).chunk(2)
        losses = {"discriminator": separation_loss(real=encoded, fake=generated, kind=kind)}
        self.train_discriminators(losses["discriminator"])

        if self.generators_learn:
            encoded, generated = self.discriminator(pictures, latents).chunk(2)
            losses["generator"] = separation_loss(real=generated, fake=encoded, kind=kind)
            self.g_optimizer.minimize(losses["generator"])
        return losses

    def _noise(self, images: Tensor) -> Tensor:
        return torch.empty(len(images), self.config.latent, device=images.device).uniform_(-1, 1)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        images = self.encode(images)
        rebuilt, generated = self.generator(self.encoder(images)), self.generator(self._noise(images))
        return {"input": images, "reconstruction": rebuilt, "generated": generated}
