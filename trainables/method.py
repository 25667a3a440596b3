"""The base class of every method: networks, optimisers, one training step, and a score for each image."""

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
    """What a method knows about the data.

    Attributes:
        classes: The class names. A label is an index into them.
        channels: 1 for grey images, 3 for colour.
        positive: The index of the class to detect, if the study names one.
        multilabel: Whether an image can have several classes.
        start: The pretrained weights of the backbone, or None to train it from scratch.

    Example:
        >>> Task(classes=("benign", "malignant"), channels=1, positive=1)
    """

    classes: tuple[str, ...]
    channels: int
    positive: int | None = None
    multilabel: bool = False
    start: Mapping[str, Tensor] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))  # From JSON they come as a list.


@dataclass(frozen=True)
class BackboneUse:
    """A method's backbone. `weights` is `none`, `imagenet`, a file or the name of a pretraining."""

    name: str
    weights: str
    is_trained: bool = True


class Method(nn.Module, Generic[C]):
    """A training method. Set `Config`, build the networks in `__init__`, and write `step` and `score`.

    Images are (batch, channels, size, size) in [-1, 1]. Labels are class indices, or (batch, classes) of 0.0 and 1.0
    in a multi-label task. The training loop handles the device, precision, seeds and checkpoints. Keep anything that
    must last from one step to the next in a parameter or a buffer.

    Args:
        config: The method's parameters, an instance of `Config`.
        task: The classes and channels of the data.

    Example:
        >>> class Linear(Method):
        ...     Config = Training
        ...
        ...     def __init__(self, config, task):
        ...         super().__init__(config, task)
        ...         self.net = nn.Linear(task.channels * config.image_size**2, len(task.classes))
        ...         self.optimizer = self.add_optimizer(self.net)
        ...
        ...     def step(self, images, labels):
        ...         loss = nn.functional.cross_entropy(self.score(images), labels)
        ...         self.optimizer.minimize(loss)
        ...         return {"class": loss}
        ...
        ...     def score(self, images):
        ...         return self.net(images.flatten(1))
    """

    Config: ClassVar[type[Config]]

    kept: ClassVar[tuple[str, ...] | None] = None
    """The submodules that `score` needs, and so the weights that a finished fit keeps. None keeps all."""

    selects_epoch: ClassVar[bool] = True
    """Whether validation picks the epoch. Otherwise the fit keeps its last step."""

    capturable: ClassVar[bool] = False
    """Whether `step` may be replayed as a CUDA graph. It must read no tensor's value on the host, draw random numbers
    on the device only, change buffers in place, and branch only on `phase` and the batch size. A subclass can break
    any of these, so it does not inherit this."""

    gives_probabilities: ClassVar[bool] = True
    """Whether `decide` gives probabilities and predicts the likeliest class. An ensemble then averages the scores;
    otherwise its members vote. A subclass with its own `decide` does not inherit this."""

    is_one_class: ClassVar[bool] = False
    """Whether the two scores are in the ratio of a threshold to a distance. The report then charts the distances."""

    is_deterministic: ClassVar[bool] = False
    """Whether the seed has no effect on a fit. One repeat is then enough for a verdict."""

    slow_step_seconds: ClassVar[float] = 60
    """A step that takes longer than this, and 30 times as long as the fit's slowest so far, counts as hung."""

    pretraining_params: ClassVar[Mapping[str, Any]] = {}
    """The defaults that differ when the method is used for a pretraining."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declared = vars(cls)
        if "capturable" not in declared:
            cls.capturable = False
        if "gives_probabilities" not in declared and cls.decide.__func__ is not Method.decide.__func__:  # type: ignore[attr-defined]
            cls.gives_probabilities = False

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

    def start(self, labels: Tensor) -> None:
        """Runs before the first step, and again when a fit resumes, with the labels of the whole training set."""

    def step(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Learn from one batch, and return the scalar losses to chart."""
        raise NotImplementedError

    def score(self, images: Tensor) -> Tensor:
        """One row of outputs per image, for `decide`. By default the outputs are one logit per class."""
        raise NotImplementedError

    def test_flips(self) -> list[tuple[int, ...]]:
        """Test-time augmentation: for each further view of an image, the dimensions that are flipped."""
        return []

    def final_outputs(self, images: Tensor) -> Tensor:
        """The outputs of a finished fit: the mean of `score` over each image and its `test_flips`."""
        outputs = [self.score(self.encode(view)) for view in (images, *map(images.flip, self.test_flips()))]
        return torch.stack(outputs).mean(0) if len(outputs) > 1 else outputs[0]

    @classmethod
    def decide(cls, config: Any, task: Task, outputs: np.ndarray, notes: Arrays) -> tuple[np.ndarray, ...]:
        """Finite scores (images, classes), higher meaning likelier, and the predicted labels.

        These are class indices, or (images, classes) of 0 and 1 in a multi-label task. Anything else fails the trial.
        """
        logits = torch.from_numpy(outputs).double()
        if task.multilabel:
            return logits.sigmoid().numpy(), (outputs > 0).astype(np.int64)
        return logits.softmax(1).numpy(), outputs.argmax(1)

    @classmethod
    def learns_from(cls, config: Any, task: Task, labels: np.ndarray) -> np.ndarray:
        """A mask of the training images to use. Raises ValueError if the method cannot do the task."""
        return np.ones(len(labels), dtype=bool)

    @classmethod
    def backbone_use(cls, config: Any) -> BackboneUse | None:
        """The backbone whose pretrained weights arrive in `Task.start`, or None if the method has none.

        By default a method has one if its config has both the parameters `backbone` and `weights`.
        """
        if {"backbone", "weights"} <= config.params().keys():
            return BackboneUse(config.backbone, config.weights)
        return None

    def needs_whole_batch(self) -> str | None:
        """What keeps a batch from being divided among workers, in words, or None if nothing does."""
        return None

    def phase_at(self, step: int, steps: int) -> Hashable:
        """What `self.phase` holds during step `step` (from 0) of `steps`; it should take few values."""
        return None

    def encoder_key(self) -> Hashable:
        """Identifies a frozen `encode`, whose features are then stored under the key's `repr`. None without one."""
        return None

    def encode(self, images: Tensor) -> Tensor:
        """A frozen encoder. `step`, `score` and `finish` get its output in place of images."""
        return images

    def finish(self, batches: Batches) -> None:
        """Runs once after the last step; each `batches()` is a pass over the unaugmented training set."""

    def notes(self) -> Arrays:
        """Small arrays to store beside the outputs, for `decide` and for charts. Must not contain pixels."""
        return {}

    @classmethod
    def exported_notes(cls, config: Any, notes: Arrays) -> Arrays:
        """What `decide` needs of `notes` under `config`, for an exported model. Must not contain per-image data."""
        return {}

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Named image batches in [-1, 1] for the gallery, given a few validation images."""
        return {}

    def _is_kept(self, name: str) -> bool:
        return self.kept is None or name.split(".")[0] in self.kept

    def kept_parameters(self) -> Iterable[nn.Parameter]:
        return (weight for name, weight in self.named_parameters() if self._is_kept(name))

    def weights(self) -> dict[str, Tensor]:
        """The tensors that scoring needs. They are not copies."""
        return {name: value for name, value in self.state_dict().items() if self._is_kept(name)}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """The inverse of `weights`; a missing or unknown tensor is an error."""
        rest = {name: value for name, value in self.state_dict().items() if not self._is_kept(name)}
        self.load_state_dict({**rest, **weights})
