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
            self._method = method(config, task)
            self._method.load_weights({name: torch.from_numpy(value) for name, value in weights.items()})
        self._method.eval()
        self.move("cpu")

    def move(self, device: str) -> None:
        self._runtime = choose_runtime(self._method.config, device)
        self._method.to(device).to(memory_format=self._runtime.memory_format)

    @torch.no_grad()
    def outputs(self, pixels: np.ndarray) -> np.ndarray:
        """The float32 outputs that `Method.decide` takes, from (cases, channels, size, size) uint8."""
        images = as_images(torch.tensor(pixels, device=self._runtime.device), self._runtime)
        with full_float32():
            return self._method.score(self._method.encode(images)).float().cpu().numpy()

    def probe(self) -> np.ndarray:
        """The outputs on two fixed test patterns. They change if the weights or the network's code do."""
        size = self._method.config.image_size
        channel, y, x = np.mgrid[: self._method.task.channels, :size, :size]
        patterns = np.stack([(x + y) * 127 // size, (7 * x * x + 13 * y + 50 * channel) % 256])
        with RandomStreams("cpu", 0).active():
            return self.outputs(patterns.astype(np.uint8))


def same_outputs(found: np.ndarray, expected: np.ndarray) -> bool:
    slack = _TOLERANCE * np.abs(expected).max(axis=-1, keepdims=True) + 1e-5
    return found.shape == expected.shape and bool((np.abs(found - expected) <= slack).all())
