"""Rebuilds a method from its stored weights, and scores images with it as the training loop does."""

from collections.abc import Mapping

import numpy as np
import torch

from trainables.config import Config
from trainables.engine.feed import as_images
from trainables.engine.randomness import RandomStreams
from trainables.engine.runtime import choose_runtime, full_float32
from trainables.method import Method, Task

# Other processors and library versions differ by far less, and other code by far more.
_TOLERANCE = 0.01


class TrainedNetwork:
    """It starts on the CPU. Building it leaves the caller's random state as it was."""

    def __init__(self, method: type[Method], config: Config, task: Task, weights: Mapping[str, np.ndarray]) -> None:
        with RandomStreams("cpu", 0).active():
            self.method = method(config, task)
            self.method.load_weights({name: torch.from_numpy(value) for name, value in weights.items()})
        self.method.eval()
        self.move("cpu")

    def move(self, device: str) -> None:
        self._runtime = choose_runtime(self.method.config, device)
        self.method.to(device).to(memory_format=self._runtime.memory_format)

    def images(self, pixels: np.ndarray) -> torch.Tensor:
        """The method's inputs, from (cases, channels, size, size) uint8."""
        return as_images(torch.tensor(pixels, device=self._runtime.device), self._runtime)

    @torch.no_grad()
    def outputs(self, pixels: np.ndarray) -> np.ndarray:
        """The float32 outputs that `Method.decide` takes."""
        with full_float32():
            return self.method.final_outputs(self.images(pixels)).float().cpu().numpy()

    def probe(self) -> np.ndarray:
        """The outputs on two fixed test patterns. They change if the weights or the network's code do."""
        size = self.method.config.image_size
        channel, y, x = np.mgrid[: self.method.task.channels, :size, :size]
        patterns = np.stack([(x + y) * 127 // size, (7 * x * x + 13 * y + 50 * channel) % 256])
        with RandomStreams("cpu", 0).active():
            return self.outputs(patterns.astype(np.uint8))


def same_outputs(found: np.ndarray, expected: np.ndarray) -> bool:
    slack = _TOLERANCE * np.abs(expected).max(axis=-1, keepdims=True) + 1e-5
    return found.shape == expected.shape and bool((np.abs(found - expected) <= slack).all())
