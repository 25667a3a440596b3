"""What BiGAN and CycleGAN share: three losses, each with the optimiser and the clipping that it needs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from trainables.config import PRESET, OptimizerName, Training
from trainables.parts.detector import Detector, DetectorConfig
from trainables.parts.losses import GANLoss


@dataclass(frozen=True, kw_only=True)
class AdversarialConfig(DetectorConfig, Training):
    """A step is one batch. Each trains the discriminator, and every `critic_steps`-th the generators too.

    `clip_norm` bounds the gradient's norm and `clip_weights` the discriminator's weights; 0 is no bound.
    """

    gan_loss: GANLoss = "ce"
    critic_steps: int = PRESET
    clip_norm: float = PRESET
    clip_weights: float = PRESET
    width: int = PRESET

    batch_size: int = 16
    optimizer: OptimizerName = PRESET
    lr: float = PRESET

    def __post_init__(self) -> None:
        if self.gan_loss == "wasserstein":
            self.preset(optimizer="rmsprop", lr=1e-5, critic_steps=5, clip_norm=10.0, clip_weights=0.01)
        self.preset(optimizer="adam", lr=1e-4, critic_steps=1, clip_norm=0.0, clip_weights=0.0)
        self.require("critic_steps", self.critic_steps >= 1, "at least 1")
        self.preset_budget(steps=self.iterations() * self.critic_steps)
        super().__post_init__()
        self.require("width", self.width >= 1, "at least 1")
        for name in ("clip_norm", "clip_weights"):
            self.require(name, getattr(self, name) >= 0, "at least 0")

    def iterations(self) -> int:
        """How often the paper updates the generators."""
        raise NotImplementedError


A = TypeVar("A", bound=AdversarialConfig)


class AdversarialDetector(Detector[A]):
    """A step calls `train_discriminators` and then, if `generators_learn`, minimises with `g_optimizer`."""

    def add_optimizers(self, generators: list[nn.Module], discriminators: list[nn.Module]) -> None:
        self.g_optimizer = self.add_optimizer(*generators, clip_norm=self.config.clip_norm or None)
        self.d_optimizer = self.add_optimizer(*discriminators, clip_norm=self.config.clip_norm or None)

    def phase_at(self, step: int, steps: int) -> Hashable:
        return "critic" if (step + 1) % self.config.critic_steps else None

    @property
    def generators_learn(self) -> bool:
        return self.phase != "critic"

    def train_discriminators(self, loss: Tensor) -> None:
        self.d_optimizer.minimize(loss)
        if bound := self.config.clip_weights:
            with torch.no_grad():
                for weight in self.d_optimizer.weights:
                    weight.clamp_(-bound, bound)
