"""An exponential moving average of a method's weights. It is what gets validated and kept."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from trainables.method import Method


class WeightAverage:
    """`values` has the average of each tensor that training changes. With a `decay` of 0 it is empty."""

    def __init__(self, method: Method, decay: float) -> None:
        self._decay = decay
        frozen = {name for name, weight in method.named_parameters() if not weight.requires_grad}
        weights = method.weights() if decay else {}
        self._live = {
            name: value for name, value in weights.items() if value.is_floating_point() and name not in frozen
        }
        self.values = {name: value.clone() for name, value in self._live.items()}

    def update(self, step: int) -> None:
        """After step `step`, from 0. Early on it forgets sooner, or a short fit would keep its starting weights."""
        if self.values:
            average = get_ema_multi_avg_fn(min(self._decay, step / (step + 9)))
            average(list(self.values.values()), list(self._live.values()), None)

    def restore(self, values: dict[str, Tensor]) -> None:
        for name, value in self.values.items():
            value.copy_(values[name])

    @torch.no_grad()
    def apply(self) -> None:
        """Put the average into the method. The copy is in place, where a CUDA graph expects the weights."""
        for name, value in self._live.items():
            value.copy_(self.values[name])

    @contextmanager
    def applied(self) -> Iterator[None]:
        trained = [value.clone() for value in self._live.values()]
        self.apply()
        yield
        for value, own in zip(self._live.values(), trained, strict=True):
            value.copy_(own)
