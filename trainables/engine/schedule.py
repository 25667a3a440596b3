"""How long a fit trains, and when it is validated."""

import math
from dataclasses import dataclass

from trainables.config import Config, Training
from trainables.engine.samplers import batches_per_epoch

_ROUNDS_OF_A_STEP_BUDGET = 50


@dataclass(frozen=True)
class Schedule:
    """A round is the training between two validations: one epoch, or with a budget of steps, about a fiftieth of it."""

    steps: int
    epoch_steps: int
    round_steps: int

    @classmethod
    def of(cls, config: Config, images: int) -> "Schedule":
        if not isinstance(config, Training):
            return cls(0, 1, 1)
        epoch = batches_per_epoch(images, config.batch_size)
        if epoch == 0:
            raise ValueError(f"training needs at least 2 images, and the split leaves {images}")
        if config.epochs and not (config.steps and config.steps < config.epochs * epoch):
            return cls(config.epochs * epoch, epoch, epoch)
        assert config.steps
        return cls(config.steps, epoch, epoch * math.ceil(config.steps / epoch / _ROUNDS_OF_A_STEP_BUDGET))

    def ends_round(self, step: int) -> bool:
        return step % self.round_steps == 0 or step == self.steps

    def epoch_of(self, step: int) -> int:
        """The epoch, from 1, that holds the `step`-th step."""
        return math.ceil(step / self.epoch_steps)
