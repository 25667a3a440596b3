"""The control for the one-class detectors: the same detector on an encoder that took no training step."""

from dataclasses import dataclass
from typing import Literal

from trainables.config import PRESET
from trainables.method import Task
from trainables.networks import autoencoder, bigan, cyclegan
from trainables.parts.detector import Detector, DetectorConfig

_PAPER_SIZES = {
    "bigan": {"image_size": 100, "width": 128, "latent": 1024},
    "cyclegan": {"image_size": 100, "width": 64},
    "hb_dcae": {"image_size": 244, "width": 64, "density": "histogram"},
    "pb_cae": {"image_size": 244, "width": 64},
}


@dataclass(frozen=True, kw_only=True)
class UntrainedEncoderConfig(DetectorConfig):
    architecture: Literal["bigan", "cyclegan", "hb_dcae", "pb_cae"] = "cyclegan"
    width: int = PRESET
    latent: int = PRESET

    image_size: int = PRESET
    density: Literal["kde", "histogram"] = PRESET

    def __post_init__(self) -> None:
        self.preset(**_PAPER_SIZES[self.architecture])  # type: ignore[arg-type]
        self.preset(latent=128, density="kde")
        super().__post_init__()
        self.require("width", self.width >= 1, "at least 1")
        self.require("latent", self.latent >= 2, "at least 2")

    def unused(self) -> set[str]:
        return super().unused() | (set() if self.architecture in ("bigan", "pb_cae") else {"latent"})

    def work(self) -> float:
        return 2 * (self.width * self.image_size / (64 * 100)) ** 2


class UntrainedEncoder(Detector[UntrainedEncoderConfig]):
    """A detector on random features: what a trained encoder must beat."""

    Config = UntrainedEncoderConfig

    def __init__(self, config: UntrainedEncoderConfig, task: Task) -> None:
        super().__init__(config, task)
        channels, size, width = task.channels, config.image_size, config.width
        if config.architecture == "bigan":
            self.encoder = bigan.encoder(channels, size, width, config.latent)
        elif config.architecture == "cyclegan":
            self.encoder = cyclegan.encoder(channels, width)
        else:
            latent = config.latent if config.architecture == "pb_cae" else None
            self.encoder = autoencoder.encoder(channels, (size, size), width, latent)
