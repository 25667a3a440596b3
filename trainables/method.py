"""What a method is: networks, optimisers, one step on a batch, and a score for each image."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from trainables.config import Config, Training
from trainables.optimizers import Optimizer

C = TypeVar("C", bound=Config)
Arrays = dict[str, np.ndarray]
Batches = Callable[[], Iterator[tuple[Tensor, Tensor]]]


@dataclass(frozen=True)
class Task:
    """What a method may know of the data. `start` holds the backbone's starting weights, if any."""

    classes: tuple[str, ...]
    channels: int
    positive: int | None = None
    multilabel: bool = False
    start: Mapping[str, Tensor] | None = field(default=None, repr=False, compare=False)


class Method(nn.Module, Generic[C]):
    """Subclasses set `Config`, build their parts in `__init__`, and write `step` and `score`.

    Images are (batch, channels, size, size) in [-1, 1]. Labels are class indices, or (batch, classes) of
    0.0 and 1.0 in a multi-label task. The loop owns device, precision, seeds and checkpoints; whatever
    a method must remember between steps goes in a parameter or a buffer.
    """

    Config: ClassVar[type[Config]]

    kept: ClassVar[tuple[str, ...] | None] = None
    """The submodules that `score` needs, and so the weights that a finished fit keeps. None keeps all."""

    selects_epoch: ClassVar[bool] = True
    """Whether validation picks the epoch. Otherwise the fit keeps its last step."""

    capturable: ClassVar[bool] = False
    """Whether `step` may be replayed as a CUDA graph: it reads no tensor's value on the host, changes
    buffers in place only, and branches on nothing that changes but `phase` and the batch's size."""

    def __init__(self, config: C, task: Task) -> None:
        super().__init__()
        self.config = config
        self.task = task
        self.optimizers: list[Optimizer] = []
        self.phase: Hashable = None

    def add_optimizer(self, *networks: nn.Module, clip_norm: float | None = None) -> Optimizer:
        """The config's optimiser over the trainable weights of `networks`, enrolled in checkpoints."""
        assert isinstance(self.config, Training), "only a Training config names an optimiser"
        weights = [weight for net in networks for weight in net.parameters() if weight.requires_grad]
        self.optimizers.append(Optimizer(weights, self.config, clip_norm))
        return self.optimizers[-1]

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Learn from one batch, and return the scalar losses to chart."""
        raise NotImplementedError

    def score(self, images: Tensor) -> Tensor:
        """A row of outputs an image, for `decide`: by default one logit a class."""
        raise NotImplementedError

    @classmethod
    def decide(cls, config: Any, task: Task, outputs: np.ndarray, notes: Arrays) -> tuple[np.ndarray, ...]:
        """Scores (images, classes), higher meaning likelier, and the predicted labels."""
        logits = torch.from_numpy(outputs).double()
        if task.multilabel:
            return logits.sigmoid().numpy(), (outputs > 0).astype(np.int64)
        return logits.softmax(1).numpy(), outputs.argmax(1)

    @classmethod
    def learns_from(cls, config: Any, task: Task, labels: np.ndarray) -> np.ndarray:
        """A mask of the training images to use. Raises ValueError if the method cannot do the task."""
        return np.ones(len(labels), dtype=bool)

    def phase_at(self, step: int, steps: int) -> Hashable:
        """What `self.phase` holds during step `step` (from 0) of `steps`; it should take few values."""
        return None

    def encoder_key(self) -> Hashable:
        """Names a fixed `encode`, whose results are stored and shared under the key's `repr`. None without one."""
        return None

    def encode(self, images: Tensor) -> Tensor:
        """A front part that never learns. `step`, `score` and `finish` get its output in place of images."""
        return images

    def finish(self, batches: Batches) -> None:
        """Runs once after the last step; each `batches()` is a pass over the unaugmented training set."""

    def notes(self) -> Arrays:
        """Small arrays to store beside the outputs, for `decide` and for charts. Never pixels."""
        return {}

    @classmethod
    def exported_notes(cls, config: Any, notes: Arrays) -> Arrays:
        """What `decide` needs of `notes` under `config`, for an exported model. Never a value an image."""
        return {}

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Named image batches in [-1, 1] for the gallery, given a few validation images."""
        return {}

    def _is_kept(self, name: str) -> bool:
        return self.kept is None or name.split(".")[0] in self.kept

    def kept_parameters(self) -> Iterable[nn.Parameter]:
        return (weight for name, weight in self.named_parameters() if self._is_kept(name))

    def weights(self) -> dict[str, Tensor]:
        """The live tensors that scoring needs."""
        return {name: value for name, value in self.state_dict().items() if self._is_kept(name)}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """The inverse of `weights`; a missing or unknown tensor is an error."""
        rest = {name: value for name, value in self.state_dict().items() if not self._is_kept(name)}
        self.load_state_dict({**rest, **weights})
