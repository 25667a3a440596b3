"""Small parts that several networks share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """Divides the side by `stride`. An even kernel needs stride 2."""
    return nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=bias)


def conv_up(inputs: int, outputs: int, kernel: int, stride: int = 2, bias: bool = True) -> nn.ConvTranspose2d:
    """Multiplies the side by `stride`. An even kernel needs stride 2."""
    padding = (kernel - 1) // 2
    return nn.ConvTranspose2d(inputs, outputs, kernel, stride, padding, stride + 2 * padding - kernel, bias=bias)


def normed(layer: nn.Conv2d | nn.ConvTranspose2d, slope: float = 0.0) -> list[nn.Module]:
    """`layer`, batch norm and a ReLU, which is leaky if it has a `slope`."""
    return [layer, nn.BatchNorm2d(layer.out_channels), nn.LeakyReLU(slope, True) if slope else nn.ReLU(True)]


@contextmanager
def batch_norm_set(network: nn.Module, **settings: Any) -> Iterator[None]:
    """Change attributes of each batch norm in `network` for a while."""
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    before = [{name: getattr(norm, name) for name in settings} for norm in norms]
    for norm in norms:
        vars(norm).update(settings)
    try:
        yield
    finally:
        for norm, own in zip(norms, before, strict=True):
            vars(norm).update(own)


class Fitted(nn.Module):
    """Buffers whose sizes only the data decides. They start empty, and take the shape of what is loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.zeros(0))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name, own in list(self.named_buffers(recurse=False)):
            if (given := state_dict.get(prefix + name)) is not None:
                setattr(self, name, torch.empty_like(given, device=own.device))
        super()._load_from_state_dict(state_dict, prefix, *rest)
