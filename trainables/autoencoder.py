"""The two autoencoders that the BiGAN and CycleGAN paper compares itself with, as one-class detectors.

`hb_dcae` removes noise and compares histograms of its maps; `pb_cae` compares densities of a short vector.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.config import PRESET, Training
from trainables.method import Arrays, Batches, Task
from trainables.networks import autoencoder as networks
from trainables.networks.layers import Fitted
from trainables.parts.densities import DISTANCES
from trainables.parts.detector import Detector, DetectorConfig


@dataclass(frozen=True, kw_only=True)
class AutoencoderConfig(DetectorConfig, Training):
    """With `density: latent` the distance is how unlikely `pb_cae`'s whole vector is among the training vectors."""

    architecture: Literal["hb_dcae", "pb_cae"] = "hb_dcae"
    width: int = 64
    latent: int = 128
    input_noise: float = PRESET

    image_size: int = 244  # The square with the area of the paper's 200 × 300.
    density: Literal["kde", "histogram", "latent"] = PRESET  # type: ignore[assignment]
    batch_size: int = 16

    def __post_init__(self) -> None:
        dense = self.architecture == "pb_cae"
        self.preset(density="kde" if dense else "histogram", input_noise=0.0 if dense else 0.05)
        self.preset_budget(steps=6250 if dense else 3125)
        super().__post_init__()
        self.require("width", self.width >= 1, "at least 1")
        self.require("latent", self.latent >= 2, "at least 2")
        self.require("input_noise", self.input_noise >= 0, "at least 0")
        self.require("density", dense or self.density != "latent", "kde or histogram for hb_dcae")

    def unused(self) -> set[str]:
        if self.density == "latent":
            return super().unused() - {"bandwidth"} | {"distance"}
        return super().unused() | ({"latent"} if self.architecture == "hb_dcae" else set())

    def work(self) -> float:
        return 30 * (self.width * self.image_size / (64 * 244)) ** 2


class Latents(Fitted):
    """A Gaussian kernel density over the training images' vectors."""

    vectors: Tensor

    def __init__(self, bandwidth: float) -> None:
        super().__init__("vectors")
        self.bandwidth = bandwidth

    def fit(self, vectors: Tensor) -> Tensor:
        """Keep `vectors`, and return how unlikely each is among the others."""
        self.vectors = vectors
        others = self._log_kernels(vectors).fill_diagonal_(-math.inf)
        return math.log(len(vectors) - 1) - others.logsumexp(1)

    def forward(self, vectors: Tensor) -> Tensor:
        """−log of the mean Gaussian kernel to the training vectors: 0 at the least."""
        return math.log(len(self.vectors)) - self._log_kernels(vectors).logsumexp(1)

    def _log_kernels(self, vectors: Tensor) -> Tensor:
        return -0.5 * (torch.cdist(vectors.double(), self.vectors.double()) / self.bandwidth) ** 2


class Autoencoder(Detector[AutoencoderConfig]):
    """Detects the target class from the features of an autoencoder."""

    Config = AutoencoderConfig
    kept = (*Detector.kept, "latents")
    capturable = True

    def __init__(self, config: AutoencoderConfig, task: Task) -> None:
        super().__init__(config, task)
        latent = config.latent if config.architecture == "pb_cae" else None
        shape = task.channels, (config.image_size, config.image_size), config.width, latent
        self.encoder, self.decoder = networks.encoder(*shape), networks.decoder(*shape)
        self.latents = Latents(config.bandwidth) if config.density == "latent" else None
        self.optimizer = self.add_optimizer(self.encoder, self.decoder)

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        spread = 2 * self.config.input_noise  # It is given for pixels in [0, 1].
        seen = images + spread * torch.randn_like(images) if spread else images
        loss = F.mse_loss(self.decoder(self.encoder(seen)).float(), images)
        self.optimizer.minimize(loss)
        return {"reconstruction": loss}

    def fit_reference(self, batches: Batches) -> Arrays:
        if self.latents is None:
            return super().fit_reference(batches)
        distances = self.latents.fit(torch.cat([self.features(images) for images, _ in batches()]))
        return {f"train_{name}": distances.cpu().numpy().copy() for name in DISTANCES}

    def score(self, images: Tensor) -> Tensor:
        return super().score(images) if self.latents is None else self.latents(self.features(images)).float()[:, None]

    @classmethod
    def exported_notes(cls, config: Any, notes: Arrays) -> Arrays:
        if config.density == "latent":
            raise ValueError("density latent keeps a vector for each training image")
        return super().exported_notes(config, notes)

    @classmethod
    def distances(cls, config: Any, outputs: np.ndarray, notes: Arrays) -> np.ndarray:
        return outputs[:, 0] if config.density == "latent" else super().distances(config, outputs, notes)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        images = self.encode(images)
        return {"input": images, "reconstruction": self.decoder(self.encoder(images))}
