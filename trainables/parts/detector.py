"""One-class detection from an encoder's features, from "How much BiGAN and CycleGAN-learned hidden features are
effective for COVID-19 detection from CT images? A comparative study".

The entries of one feature vector are taken as samples of one number. An image belongs to the target class when
their density is near the density of the mean training vector.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from trainables.config import Config, after_training
from trainables.method import Arrays, Batches, Method, Task
from trainables.networks.layers import Fitted
from trainables.parts import densities


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(Config):
    """The threshold is the `threshold_quantile` of the training images' distances: by default their largest."""

    image_size: int = 100
    color: Literal["auto", "grey", "rgb"] = "grey"
    subtract_mean: bool = True
    density: Literal["kde", "histogram"] = "kde"
    bandwidth: float = 1.0
    distance: Literal["euclidean", "kl", "correlation", "js"] = after_training("js")
    threshold_quantile: float = after_training(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("image_size", self.image_size % 4 == 0, "a multiple of 4")
        self.require("bandwidth", self.bandwidth > 0, "above 0")
        self.require("threshold_quantile", 0 < self.threshold_quantile <= 1, "above 0 and at most 1")

    def unused(self) -> set[str]:
        # With one class there is nothing to balance, and no validation score to wait on.
        unused = super().unused() | {"sampler", "sampler_fraction", "patience"}
        return unused | (set() if self.density == "kde" else {"bandwidth"})


class Reference(Fitted):
    """The density of the mean training vector, and the points at which it is given."""

    grid: Tensor
    target: Tensor

    def __init__(self) -> None:
        super().__init__("grid", "target")


D = TypeVar("D", bound=DetectorConfig)


class Detector(Method[D]):
    """Subclasses build `encoder` and train it. An image's outputs are its density on the grid."""

    kept: ClassVar[tuple[str, ...]] = ("encoder", "reference")
    selects_epoch = False
    is_one_class = True
    encoder: nn.Module

    def __init__(self, config: D, task: Task) -> None:
        super().__init__(config, task)
        self.reference = Reference()
        self._notes: Arrays = {}

    @classmethod
    def learns_from(cls, config: Any, task: Task, labels: np.ndarray) -> np.ndarray:
        if task.multilabel or len(task.classes) != 2:
            raise ValueError(
                f"a one-class detector needs two classes and one label per image, and the data has "
                f"{', '.join(task.classes)}; data.rename can merge classes"
            )
        if task.positive is None:
            raise ValueError("a one-class detector needs a target class: name it in data.positive")
        if (labels == task.positive).sum() < 2:
            raise ValueError(f"a one-class detector needs at least 2 training images of {task.classes[task.positive]}")
        return labels == task.positive

    def encode(self, images: Tensor) -> Tensor:
        # Halved, to stay within the reach of a generator's tanh.
        return (images - images.mean((1, 2, 3), keepdim=True)) / 2 if self.config.subtract_mean else images

    def features(self, images: Tensor) -> Tensor:
        return self.encoder(images).flatten(1)

    def density(self, features: Tensor) -> Tensor:
        if self.config.density == "kde":
            return densities.as_probabilities(densities.kde(features, self.reference.grid, self.config.bandwidth))
        return densities.as_probabilities(densities.histogram(features, self.reference.grid))

    def finish(self, batches: Batches) -> None:
        # Running statistics trail the weights, and CycleGAN's have also seen generated images.
        update_bn(batches(), self.encoder)
        self._notes = self.fit_reference(batches)

    def fit_reference(self, batches: Batches) -> Arrays:
        """Learn what the target class looks like to the encoder, and return the notes."""
        # Two passes, since the features of all images can take gigabytes.
        total, count = torch.zeros((), dtype=torch.float64), 0
        extremes: list[Tensor] = []
        for images, _ in batches():
            features = self.features(images)
            total, count = total + features.sum(0, dtype=torch.float64), count + len(features)
            extremes += features.aminmax()
        low, high = (float(end) for end in torch.stack(extremes).aminmax())
        if self.config.density == "kde":
            grid = densities.kde_grid(low, high, self.config.bandwidth)
        else:
            grid = densities.histogram_grid(low, high)
        reference = self.reference
        reference.grid = grid.to(total.device)
        reference.target = self.density(total[None] / count)[0]

        target = reference.target.cpu().numpy()
        seen = torch.cat([self.density(self.features(images)) for images, _ in batches()]).cpu().numpy()
        distances = {f"train_{name}": densities.distance(name, target, seen) for name in densities.DISTANCES}
        return {"grid": grid.cpu().numpy(), "density": target, **distances}

    def score(self, images: Tensor) -> Tensor:
        return self.density(self.features(images))

    def notes(self) -> Arrays:
        return self._notes

    @classmethod
    def exported_notes(cls, config: Any, notes: Arrays) -> Arrays:
        shared: Arrays = {name: notes[name] for name in ("grid", "density") if name in notes}
        return {**shared, "threshold": np.array([cls.threshold(config, notes)])}

    @classmethod
    def threshold(cls, config: Any, notes: Arrays) -> float:
        if "threshold" in notes:
            return float(notes["threshold"][0])
        distances = notes[f"train_{config.distance}"]
        return max(float(np.quantile(distances, config.threshold_quantile)), densities.FLOOR)

    @classmethod
    def distances(cls, config: Any, outputs: np.ndarray, notes: Arrays) -> np.ndarray:
        return densities.distance(config.distance, notes["density"], outputs)

    @classmethod
    def decide(cls, config: Any, task: Task, outputs: np.ndarray, notes: Arrays) -> tuple[np.ndarray, ...]:
        """The target class scores threshold / (threshold + distance), which is 0.5 at the threshold."""
        assert task.positive is not None
        threshold, distances = cls.threshold(config, notes), cls.distances(config, outputs, notes)
        scores = np.empty((len(distances), 2))
        scores[:, task.positive], scores[:, 1 - task.positive] = threshold, distances
        predicted = np.where(distances <= threshold, task.positive, 1 - task.positive)
        return scores / scores.sum(1, keepdims=True), predicted
