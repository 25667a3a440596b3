"""The plain classifier: F-Net of "A novel adversarial learning strategy for medical image classification"."""

from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor, nn

from trainables.config import PRESET
from trainables.method import Task
from trainables.networks.backbones import Backbone
from trainables.networks.initialisation import xavier
from trainables.parts.supervised import Supervised, SupervisedConfig

FEATURES = 128


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig(SupervisedConfig):
    beta1: float = PRESET
    flip: bool = True
    rotation: float = 10.0

    def __post_init__(self) -> None:
        self.preset(beta1=0.5 if self.optimizer == "adam" else 0.9)
        super().__post_init__()


C = TypeVar("C", bound=ClassifierConfig)


class Classifier(Supervised[C]):
    """A backbone, a 128-value feature and a linear classifier."""

    Config = ClassifierConfig
    kept = ("backbone", "feature", "head")
    capturable = True

    def __init__(self, config: C, task: Task) -> None:
        super().__init__(config, task)
        self.backbone = Backbone(config.backbone, config.image_size, task)
        self.feature = xavier(nn.Linear(self.backbone.features, FEATURES))
        self.head = xavier(nn.Linear(FEATURES, len(task.classes)))
        self.prepare_replay((task.channels, config.image_size, config.image_size))
        self.optimizer = self.add_optimizer(self.backbone, self.feature, self.head, *self.build_auxiliaries())

    def build_auxiliaries(self) -> list[nn.Module]:
        """Further networks that the classifier's optimiser trains."""
        return []

    def score(self, images: Tensor) -> Tensor:
        return self.head(self.feature(self.embed(images)))
