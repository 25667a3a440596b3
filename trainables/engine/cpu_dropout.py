"""Dropout for CPUs, where PyTorch spends a whole random double on each value: 40% of a small BiGAN's step."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


def use_quick_dropout(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Dropout and 0.01 <= layer.p <= 0.99:
            layer.__class__ = _QuickDropout


class _QuickDropout(nn.Dropout):
    """Each value gets 16 bits of a 64-bit draw, so `p` is rounded to a multiple of 1/65,536."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        dropped, mask = round(self.p * _LEVELS), torch.empty_like(values)
        bits = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        mask.copy_((bits >= dropped - _LEVELS // 2).as_strided(mask.shape, mask.stride()))
        return (values * mask).mul_(_LEVELS / (_LEVELS - dropped))
