"""AC-GAN as a classifier: the discriminator learns from real and generated images, and is what predicts.

`dcgan` is from "Ultrasound Image Classification using ACGAN with Small Training Dataset", and `odena` from
"Auxiliary Classifier of Generative Adversarial Network for Lung Cancer Diagnosis".
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from trainables.config import PRESET, Training
from trainables.method import Method, Task
from trainables.networks import acgan as networks
from trainables.networks.layers import batch_norm_set
from trainables.parts.losses import class_losses, source_loss


@dataclass(frozen=True, kw_only=True)
class ACGANConfig(Training):
    """Without `generator`, the discriminator trains on the class loss alone: the control."""

    architecture: Literal["dcgan", "odena"] = "dcgan"
    generator: bool = True
    width: int = PRESET
    latent: int = 100
    dropout: float = 0.5
    source_warmup: float = PRESET

    image_size: int = PRESET
    batch_size: int = PRESET
    lr: float = PRESET
    beta1: float = 0.5
    flip: bool = PRESET
    rotation: float = PRESET
    jitter: float = PRESET
    noise: float = PRESET
    augment_probability: float = 0.5

    def __post_init__(self) -> None:
        if self.architecture == "dcgan":
            self.preset(image_size=64, width=64, batch_size=40, lr=1e-4, source_warmup=0.1)
            self.preset(flip=True, rotation=15.0, jitter=0.05, noise=0.02)
            self.preset_budget(epochs=200)
        else:
            self.preset(image_size=128, width=16, batch_size=100, source_warmup=0.0)
            self.preset(lr=5e-3 if self.optimizer == "adagrad" else 2e-4)
            self.preset(flip=False, rotation=0.0, jitter=0.0, noise=0.0)
            self.preset_budget(steps=50_000)
        super().__post_init__()
        self.require("image_size", self.image_size % 8 == 0 and self.image_size >= 16, "a multiple of 8, from 16")
        self.require("width", self.width >= 1, "at least 1")
        self.require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")
        self.require("source_warmup", 0 <= self.source_warmup < 1, "at least 0 and below 1")

    def unused(self) -> set[str]:
        unused = super().unused() | (set() if self.generator else {"latent", "source_warmup"})
        return unused | ({"dropout"} if self.architecture == "dcgan" else set())

    def work(self) -> float:
        if self.architecture == "dcgan":
            judging = generating = 0.1 * (self.width * self.image_size / 64**2) ** 2
        else:
            judging = 0.55 * (self.width * self.image_size / (16 * 128)) ** 2
            generating = 1.8 * judging
        return 8 * judging + 3 * generating if self.generator else 3 * judging


class ACGAN(Method[ACGANConfig]):
    """A GAN's discriminator with a second head, which gives the class."""

    Config = ACGANConfig
    kept = ("discriminator",)
    capturable = True

    def __init__(self, config: ACGANConfig, task: Task) -> None:
        super().__init__(config, task)
        shape, dcgan = (task.channels, config.image_size, config.width), config.architecture == "dcgan"
        if dcgan:
            self.discriminator = networks.dcgan_discriminator(*shape, len(task.classes))
        else:
            self.discriminator = networks.odena_discriminator(*shape, len(task.classes), config.dropout)
        self.d_optimizer = self.add_optimizer(self.discriminator)
        if config.generator:
            self.generator = (networks.dcgan_generator if dcgan else networks.odena_generator)(*shape, config.latent)
            self.g_optimizer = self.add_optimizer(self.generator)

    @classmethod
    def learns_from(cls, config: Any, task: Task, labels: np.ndarray) -> np.ndarray:
        if task.multilabel:
            raise ValueError("method acgan needs one label per image, and this data is multi-label")
        config.require("latent", config.latent > len(task.classes), "above the number of classes")
        return super().learns_from(config, task, labels)

    def phase_at(self, step: int, steps: int) -> Hashable:
        return "warm-up" if self.config.generator and step < self.config.source_warmup * steps else None

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        source, classes = self.discriminator(images)
        losses = {"class": class_losses(classes, labels).mean()}
        if not self.config.generator:
            self.d_optimizer.minimize(losses["class"])
            return losses
        on_real = losses["class"] + source_loss(source, real=True)

        wanted = torch.randint_like(labels, len(self.task.classes))
        generated = self.generate(wanted)
        # Only real images will be scored, so only they may shape the statistics that scoring uses.
        with batch_norm_set(self.discriminator, track_running_stats=False):
            source, classes = self.discriminator(generated.detach())
            on_generated = class_losses(classes, wanted).mean()
            if self.phase != "warm-up":
                on_generated = on_generated + source_loss(source, real=False)
            losses["discriminator"] = on_real + on_generated
            self.d_optimizer.minimize(losses["discriminator"])

            source, classes = self.discriminator(generated)
            losses["generator"] = class_losses(classes, wanted).mean() + source_loss(source, real=True)
            self.g_optimizer.minimize(losses["generator"])
        return losses

    def generate(self, labels: Tensor) -> Tensor:
        """An image of each label's class, from Gaussian noise whose first values are the one-hot label."""
        count = len(self.task.classes)
        noise = torch.randn(len(labels), self.config.latent, device=labels.device)
        noise[:, :count] = labels[:, None] == torch.arange(count, device=labels.device)
        return self.generator(noise)

    def score(self, images: Tensor) -> Tensor:
        return self.discriminator(images)[1]

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        if not self.config.generator:
            return {}
        first = torch.zeros(len(images), dtype=torch.int64, device=images.device)
        generated = {f"generated {name}": self.generate(first + k) for k, name in enumerate(self.task.classes)}
        return {"input": images, **generated}
