"""AuxCNN, from "A novel adversarial learning strategy for medical image classification".

R-Net rebuilds the image from the classifier's feature and D-Net judges the result. Both shape that feature
during training; only the classifier predicts.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from trainables.classifier import FEATURES, Classifier, ClassifierConfig
from trainables.method import Task
from trainables.networks.auxiliary import DNet, RNet
from trainables.parts.losses import class_losses, source_loss, ssim_loss


@dataclass(frozen=True, kw_only=True)
class AuxCNNConfig(ClassifierConfig):
    """The paper's λ1, λ2 and λ. With `lambda_adv` 0 there is no D-Net."""

    lambda_rec: float = 0.2
    lambda_adv: float = 1.0
    lambda_source: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("lambda_rec", self.lambda_rec >= 0, "at least 0")
        self.require("lambda_adv", self.lambda_adv >= 0, "at least 0")
        self.require("lambda_source", 0 <= self.lambda_source <= 1, "between 0 and 1")
        self.require("image_size", self.image_size >= 16 and self.image_size % 2 == 0, "even and at least 16")

    def unused(self) -> set[str]:
        return super().unused() | (set() if self.lambda_adv else {"lambda_source"})

    def work(self) -> float:
        return super().work() + 0.3 + (0.3 + 14 * (self.image_size / 224) ** 2 if self.lambda_adv else 0)


class AuxCNN(Classifier[AuxCNNConfig]):
    """The classifier, trained with a reconstruction loss and an adversarial loss on its feature."""

    Config = AuxCNNConfig
    capturable = True

    def __init__(self, config: AuxCNNConfig, task: Task) -> None:
        super().__init__(config, task)
        if config.lambda_adv:
            self.d_net = DNet(task.channels, len(task.classes))
            self.d_optimizer = self.add_optimizer(self.d_net)

    def build_auxiliaries(self) -> list[nn.Module]:
        self.r_net = RNet(FEATURES, self.task.channels, self.config.image_size)
        return [self.r_net]

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        images, labels = self.with_hard_examples(images, labels)
        feature = self.feature(self.embed(images))
        rebuilt = self.r_net(feature)
        losses = {
            "class": self.class_loss(self.head(feature), images, labels),
            "reconstruction": ssim_loss(images, rebuilt),
        }
        total = losses["class"] + self.config.lambda_rec * losses["reconstruction"]

        if self.config.lambda_adv:
            # D-Net's update leaves F-Net and R-Net as they were, so their one forward pass serves both.
            # Real and rebuilt images pass apart: batch norm must treat the rebuilt alike in both updates.
            on_real = self._adversarial(images, labels, real=True)
            losses["discriminator"] = (on_real + self._adversarial(rebuilt.detach(), labels, real=False)) / 2
            self.d_optimizer.minimize(losses["discriminator"])

            losses["adversarial"] = self._adversarial(rebuilt, labels, real=True)
            total = total + self.config.lambda_adv * losses["adversarial"]

        self.optimizer.minimize(total)
        return losses

    def _adversarial(self, images: Tensor, labels: Tensor, real: bool) -> Tensor:
        source, classes = self.d_net(images)
        share = self.config.lambda_source
        return share * source_loss(source, real) + (1 - share) * class_losses(classes, labels).mean()

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        return {"input": images, "reconstruction": self.r_net(self.feature(self.backbone(images)))}
