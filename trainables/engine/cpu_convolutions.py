"""Convolutions for CPUs, in the two cases where PyTorch's own choice of kernel is slow.

oneDNN repacks a convolution's weights three times a step. Where the weights outnumber the activations, as in a
ResNet's last stages at batch 8, the repacking costs more than the arithmetic; a matrix product needs none.
And on one thread PyTorch gives small float32 batches of 1×1 convolutions to MKL, which on AMD runs at half speed.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FEWEST_CHANNELS = 128
_MOST_POSITIONS = 800


def use_quick_convolutions(network: nn.Module) -> None:
    """Switch the layers that can gain. Their weights must be channels-last, and keep their names."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d:
            is_plain = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
            if is_plain and not isinstance(layer.padding, str):
                layer.__class__ = _QuickConv2d


class _QuickConv2d(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        is_wide, positions = self.in_channels >= _FEWEST_CHANNELS, maps.numel() // self.in_channels
        if self.training and is_wide and positions <= _MOST_POSITIONS * self.stride[0] * self.stride[1]:
            return self._product(maps)
        is_float32 = maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if self.kernel_size == (1, 1) and is_float32 and torch.backends.mkldnn.is_available():
            padding: Any = self.padding
            return torch.mkldnn_convolution(maps, self.weight, self.bias, padding, self.stride, (1, 1), 1)
        return super().forward(maps)

    def _product(self, maps: Tensor) -> Tensor:
        batch, channels, height, width = maps.shape
        shape, *indices = _patch_indices(batch, height, width, self.kernel_size, self.stride, self.padding)
        rows = maps.permute(0, 2, 3, 1).reshape(-1, channels)
        if (self.kernel_size, self.stride, self.padding) != ((1, 1), (1, 1), (0, 0)):
            rows = _Patches.apply(rows, *indices)
        weights = self.weight.permute(0, 2, 3, 1).flatten(1)
        return F.linear(rows.view(-1, weights.shape[1]), weights, self.bias).view(*shape, -1).permute(0, 3, 1, 2)


class _Patches(torch.autograd.Function):
    """Gathers each patch's rows. Autograd's own way back, a scatter, is several times slower than this gather."""

    @staticmethod
    def forward(context: Any, rows: Tensor, sources: Tensor, uses: Tensor, first_uses: Tensor) -> Tensor:
        context.uses = uses, first_uses
        return F.pad(rows, (0, 0, 1, 0)).index_select(0, sources)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        uses, first_uses = context.uses
        return F.embedding_bag(uses, gradient, first_uses, mode="sum"), None, None, None


@functools.lru_cache(256)
def _patch_indices(
    batch: int, height: int, width: int, kernel: tuple[int, int], stride: tuple[int, int], padding: tuple[int, int]
) -> tuple[tuple[int, ...], Tensor, Tensor, Tensor]:
    """The output's shape; the row, from 1, that each patch entry copies (0 is padding); and the inverse of that."""
    numbers = torch.arange(1, batch * height * width + 1).view(batch, height, width)
    padded = F.pad(numbers, (padding[1], padding[1], padding[0], padding[0]))
    patches = padded.unfold(1, kernel[0], stride[0]).unfold(2, kernel[1], stride[1])
    sources = patches.flatten()
    ends = sources.bincount(minlength=numbers.numel() + 1).cumsum(0)
    return patches.shape[:3], sources, sources.argsort(stable=True)[ends[0] :], ends[:-1] - ends[0]
