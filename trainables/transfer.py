"""A pretrained backbone under a new head, from "Identifying the Best Image Classification Algorithm for COVID-19
Diagnosis with a Small, Imbalanced Chest X-Ray Dataset".
"""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, Self

from torch import Tensor, nn

from trainables.config import PRESET
from trainables.method import BackboneUse, Task
from trainables.networks.backbones import Backbone
from trainables.parts.supervised import Supervised, SupervisedConfig

_HIDDEN = 1000


@dataclass(frozen=True, kw_only=True)
class TransferConfig(SupervisedConfig):
    """A `frozen` backbone keeps its weights and its batch-norm statistics."""

    frozen: bool = True
    head: Literal["mlp", "linear"] = "mlp"
    dropout: float = 0.5

    batch_size: int = 32
    lr: float = PRESET
    flip: bool = True
    rotation: float = 15.0
    crop: float = 0.9

    def __post_init__(self) -> None:
        self.preset(lr=1e-3 if self.frozen else 1e-4)
        self.preset_budget(epochs=20)
        if self.optimizer != "adamw":
            self.preset(weight_decay=1e-5)
        super().__post_init__()
        self.require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")

    def unused(self) -> set[str]:
        unused = super().unused() | (set() if self.head == "mlp" else {"dropout"})
        return unused | ({"layer_decay"} if self.frozen else set())

    def work(self) -> float:
        return super().work() / (3 if self.frozen else 1)


class Transfer(Supervised[TransferConfig]):
    """A backbone, frozen or not, and a head of one or two dense layers."""

    Config = TransferConfig
    kept = ("backbone", "head")
    capturable = True
    pretraining_params = {"frozen": False}

    def __init__(self, config: TransferConfig, task: Task) -> None:
        super().__init__(config, task)
        self.backbone = Backbone(config.backbone, config.image_size, task).requires_grad_(not config.frozen)
        features, classes = self.backbone.features, len(task.classes)
        self.head = nn.Sequential()
        if config.head == "mlp":
            self.head.extend([nn.Linear(features, _HIDDEN), nn.ReLU(True), nn.Dropout(config.dropout)])
        self.head.append(nn.Linear(_HIDDEN if config.head == "mlp" else features, classes))
        self.prepare_replay((features,) if config.frozen else (task.channels, config.image_size, config.image_size))
        self.optimizer = self.add_optimizer(self.backbone, self.head)

    @classmethod
    def backbone_use(cls, config: Any) -> BackboneUse:
        return BackboneUse(config.backbone, config.weights, is_trained=not config.frozen)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.config.frozen)
        return self

    def encoder_key(self) -> Hashable:
        if not self.config.frozen:
            return None
        content = hashlib.sha256()
        for tensor in (self.task.start or self.backbone.state_dict()).values():
            content.update(tensor.cpu().contiguous().numpy().data)
        return self.config.backbone, content.hexdigest()

    def encode(self, images: Tensor) -> Tensor:
        return self.backbone(images) if self.config.frozen else images

    def score(self, inputs: Tensor) -> Tensor:
        return self.head(inputs if self.config.frozen else self.embed(inputs))
