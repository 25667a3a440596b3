"""A fit's own random numbers, so that its result depends on its seed and not on what else the process runs."""

import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from numpy.random.mtrand import get_bit_generator, set_bit_generator
from torch import Tensor


class RandomStreams:
    """One state for each global generator that a method may draw from: PyTorch's, NumPy's and Python's."""

    def __init__(self, device: str, seed: int) -> None:
        self._torch = {name: torch.Generator(name).manual_seed(seed) for name in {"cpu", device}}
        self._numpy = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Inside the block the global generators draw from these streams. Afterwards they are as they were."""
        with ExitStack() as undo:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(set_bit_generator, get_bit_generator())
            undo.callback(random.setstate, random.getstate())
            torch.set_rng_state(self._torch["cpu"].get_state())
            set_bit_generator(self._numpy)
            random.setstate(self._python)
            if "cuda" in self._torch:
                index = torch.cuda.current_device()  # This also creates CUDA's default generators.
                default = torch.cuda.default_generators[index]
                undo.callback(default.graphsafe_set_state, default.graphsafe_get_state())
                # The state is shared and not copied, so a CUDA graph captured here keeps drawing from it.
                default.graphsafe_set_state(self._torch["cuda"])
            yield
            self._torch["cpu"].set_state(torch.get_rng_state())
            self._python = random.getstate()

    def state(self) -> dict[str, Tensor]:
        numpy = self._numpy.state["state"]
        _, words, spare_normal = self._python
        return {
            **{name: generator.get_state() for name, generator in self._torch.items()},
            "numpy": torch.tensor([*numpy["key"].tolist(), numpy["pos"]]),
            "python": torch.tensor(words),
            "python_normal": torch.tensor([] if spare_normal is None else [spare_normal], dtype=torch.float64),
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """A fit that moves from a CPU to a GPU has no saved GPU stream, and starts that one from its seed."""
        for name in self._torch.keys() & state.keys():
            self._torch[name].set_state(state[name])
        *key, position = state["numpy"].tolist()
        self._numpy.state = {"bit_generator": "MT19937", "state": {"key": np.array(key, np.uint32), "pos": position}}
        spare_normal = state["python_normal"].item() if len(state["python_normal"]) else None
        self._python = (self._python[0], tuple(state["python"].tolist()), spare_normal)
