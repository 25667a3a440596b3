"""What the methods that train a backbone on labels share: their parameters, losses and hard-example replay."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from trainables.config import Training
from trainables.method import Method, Task
from trainables.networks.backbones import Backbone, backbone_work, check_backbone
from trainables.networks.layers import batch_norm_set
from trainables.optimizers import Optimizer
from trainables.parts.losses import balancing_weights, class_losses, focal_losses


@dataclass(frozen=True, kw_only=True)
class SupervisedConfig(Training):
    """`weights` is `none`, `imagenet`, a safetensors file, or a pretraining that the study names."""

    backbone: str = "resnet18"
    weights: str = "imagenet"
    loss: Literal["ce", "focal"] = "ce"
    focal_gamma: float = 1.5
    focal_alpha: float = 0.25
    label_smoothing: float = 0.0
    class_weights: bool = False
    hard_fraction: float = 0.0
    layer_decay: float = 1.0
    tta: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("focal_gamma", self.focal_gamma >= 0, "at least 0")
        self.require("focal_alpha", 0 < self.focal_alpha < 1, "between 0 and 1")
        self.require("hard_fraction", 0 <= self.hard_fraction <= 1, "between 0 and 1")
        self.require("label_smoothing", 0 <= self.label_smoothing < 1, "at least 0 and below 1")
        self.require("layer_decay", 0 < self.layer_decay <= 1, "above 0 and at most 1")
        self.require("tta", not self.tta or self.flip or self.vertical_flip, "false without flip or vertical_flip")
        is_weighted_twice = self.class_weights and self.loss == "ce" and self.sampler != "natural"
        self.require("class_weights", not is_weighted_twice, f"false with sampler {self.sampler}, which balances too")

    def unused(self) -> set[str]:
        of_other_loss = {"label_smoothing", "class_weights"} if self.loss == "focal" else {"focal_gamma", "focal_alpha"}
        return super().unused() | of_other_loss

    def check(self) -> None:
        check_backbone(self.backbone)

    def work(self) -> float:
        return 3 * backbone_work(self.backbone, self.image_size)


S = TypeVar("S", bound=SupervisedConfig)


class Supervised(Method[S]):
    """A subclass's own step calls `with_hard_examples` on its batch, then `class_loss` on the logits of the result."""

    backbone: Backbone
    optimizer: Optimizer
    hard_inputs: Tensor
    hard_labels: Tensor
    _class_weights: Tensor | None = None

    def start(self, labels: Tensor) -> None:
        config = self.config
        if config.class_weights:
            self._class_weights = balancing_weights(labels, len(self.task.classes))
        if config.layer_decay < 1:
            from timm.optim import param_groups_layer_decay

            groups = param_groups_layer_decay(self.backbone.net, layer_decay=config.layer_decay)
            self.optimizer.lr_scales = {weight: group["lr_scale"] for group in groups for weight in group["params"]}

    def test_flips(self) -> list[tuple[int, ...]]:
        """Only the flips that training has shown the network."""
        config = self.config
        dimensions = [3] * config.flip + [2] * config.vertical_flip if config.tta else []
        return [flip for count in (1, 2) for flip in itertools.combinations(dimensions, count)]

    def prepare_replay(self, input_shape: tuple[int, ...]) -> None:
        """Make room for the worst `hard_fraction` of a batch, which is replayed with the next."""
        count = max(round(self.config.hard_fraction * self.config.batch_size), self.config.hard_fraction > 0)
        labels = torch.zeros(count, len(self.task.classes))
        self.register_buffer("hard_inputs", torch.zeros(count, *input_shape))
        self.register_buffer("hard_labels", labels if self.task.multilabel else labels[:, 0].long())

    def _is_kept(self, name: str) -> bool:
        """The replayed examples are training images, which must never be among the weights."""
        return name not in ("hard_inputs", "hard_labels") and super()._is_kept(name)

    @classmethod
    def learns_from(cls, config: Any, task: Task, labels: np.ndarray) -> np.ndarray:
        if task.multilabel and config.loss == "focal":
            raise ValueError("loss focal needs one label per image, and this data is multi-label")
        return super().learns_from(config, task, labels)

    def needs_whole_batch(self) -> str | None:
        return "hard_fraction, which ranks the images of a whole batch" if self.config.hard_fraction else None

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        images, labels = self.with_hard_examples(images, labels)
        loss = self.class_loss(self.score(images), images, labels)
        self.optimizer.minimize(loss)
        return {"class": loss}

    def phase_at(self, step: int, steps: int) -> Hashable:
        if step == 0:
            return "first"
        return "replay" if self.config.hard_fraction else None

    def embed(self, images: Tensor) -> Tensor:
        """The backbone's output. From scratch, batch norm starts at the first batch's statistics.

        PyTorch's starting variance of 1 is some hundred times the stem's, and would spoil scores for 60 steps.
        """
        if self.training and self.phase == "first" and self.task.start is None:
            with batch_norm_set(self.backbone, momentum=1.0):
                return self.backbone(images)
        return self.backbone(images)

    def with_hard_examples(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        if self.phase != "replay":
            return inputs, labels
        return torch.cat([inputs, self.hard_inputs]), torch.cat([labels, self.hard_labels])

    def class_loss(self, logits: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        config = self.config
        if config.loss == "focal":
            losses = focal_losses(logits, labels, config.focal_gamma, config.focal_alpha, self.task.positive)
        else:
            losses = class_losses(logits, labels, config.label_smoothing, self._class_weights)
        if room := len(self.hard_labels):
            # Only new images compete, or a mislabelled one would be replayed for ever.
            new = losses.detach()[: -room if self.phase == "replay" else None]
            worst = new.topk(min(room, len(new))).indices
            if len(worst) < room:
                worst = worst.repeat(room)[:room]
            self.hard_inputs.copy_(inputs[worst])
            self.hard_labels.copy_(labels[worst])
        return losses.mean()
