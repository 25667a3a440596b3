"""CycleGAN as a one-class detector: images of the target class are turned into uniform noise, and back."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.method import Task
from trainables.networks import cyclegan as networks
from trainables.parts.adversarial_detector import AdversarialConfig, AdversarialDetector
from trainables.parts.losses import GANLoss, separation_loss, source_loss


@dataclass(frozen=True, kw_only=True)
class CycleGANConfig(AdversarialConfig):
    gan_loss: GANLoss = "ls"
    width: int = 64
    blocks: int = 9
    lambda_cycle: float = 10.0
    beta1: float = 0.35

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("image_size", self.image_size >= 16, "at least 16")
        self.require("blocks", self.blocks >= 0, "at least 0")
        self.require("lambda_cycle", self.lambda_cycle >= 0, "at least 0")

    def iterations(self) -> int:
        return 7000

    def work(self) -> float:
        generating = 0.8 + 0.18 * self.blocks * (self.blocks + 4)
        scale = (self.width * self.image_size / (64 * 100)) ** 2
        return scale * ((2 + 10 / self.critic_steps) * generating + 6)


class CycleGAN(AdversarialDetector[CycleGANConfig]):
    """Detects the target class from the first three layers of a CycleGAN's image-to-noise generator."""

    Config = CycleGANConfig
    capturable = True

    def __init__(self, config: CycleGANConfig, task: Task) -> None:
        super().__init__(config, task)
        shape = task.channels, config.width
        self.encoder = networks.encoder(*shape)
        self.decoder = networks.decoder(*shape, config.blocks)
        self.to_image = nn.Sequential(networks.encoder(*shape), networks.decoder(*shape, config.blocks))
        self.image_judge, self.noise_judge = networks.discriminator(*shape), networks.discriminator(*shape)
        self.add_optimizers([self.encoder, self.decoder, self.to_image], [self.image_judge, self.noise_judge])

    def to_noise(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        kind, noise = self.config.gan_loss, torch.empty_like(images).uniform_(-1, 1)
        with torch.set_grad_enabled(self.generators_learn):
            made_noise, made_images = self.to_noise(images), self.to_image(noise)

        on_images = separation_loss(self.image_judge(images), self.image_judge(made_images.detach()), kind)
        on_noise = separation_loss(self.noise_judge(noise), self.noise_judge(made_noise.detach()), kind)
        losses = {"discriminator": on_images + on_noise}
        self.train_discriminators(losses["discriminator"])

        if self.generators_learn:
            verdicts = self.image_judge(made_images), self.noise_judge(made_noise)
            losses["generator"] = source_loss(verdicts[0], True, kind) + source_loss(verdicts[1], True, kind)
            losses["cycle"] = F.l1_loss(self.to_image(made_noise), images) + F.l1_loss(
                self.to_noise(made_images), noise
            )
            self.g_optimizer.minimize(losses["generator"] + self.config.lambda_cycle * losses["cycle"])
        return losses

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        images = self.encode(images)
        made_noise, generated = self.to_noise(images), self.to_image(torch.empty_like(images).uniform_(-1, 1))
        return {
            "input": images,
            "noise": made_noise,
            "reconstruction": self.to_image(made_noise),
            "generated": generated,
        }
