"""A method of your own: a small network trained as in "mixup: Beyond Empirical Risk Minimization"."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from trainables import Method, Task, Training


@dataclass(frozen=True, kw_only=True)
class MixupConfig(Training):
    width: int = 16
    alpha: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("alpha", self.alpha >= 0, "at least 0")


class Mixup(Method[MixupConfig]):
    """Learns from blends of two images and of their labels; alpha 0 turns the blending off."""

    Config = MixupConfig

    def __init__(self, config: MixupConfig, task: Task) -> None:
        super().__init__(config, task)
        layers: list[nn.Module] = []
        for inputs, outputs in [(task.channels, config.width), (config.width, 2 * config.width)]:
            layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
        head = nn.Linear(2 * config.width * 16, len(task.classes))
        self.net = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), head)
        self.optimizer = self.add_optimizer(self.net)

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        alpha = self.config.alpha
        share = torch.distributions.Beta(alpha, alpha).sample().item() if alpha else 1.0
        logits = self.score(share * images + (1 - share) * images.roll(1, 0))
        loss = share * cross_entropy(logits, labels) + (1 - share) * cross_entropy(logits, labels.roll(1, 0))
        self.optimizer.minimize(loss)
        return {"class": loss}

    def score(self, images: Tensor) -> Tensor:
        return self.net(images)
