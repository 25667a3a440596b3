"""Starting values for networks that are trained from scratch."""

from typing import TypeVar

from torch import nn

M = TypeVar("M", bound=nn.Module)


def xavier(network: M) -> M:
    """Xavier-uniform weights and zero biases in every convolution and dense layer."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


def small_normal(network: M) -> M:
    """DCGAN's start: weights from N(0, 0.02), batch-norm scales from N(1, 0.02), and zero biases."""
    for layer in network.modules():
        is_norm = isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, float(is_norm), 0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network
