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
