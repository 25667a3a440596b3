"""CycleGAN's networks. A generator is an `encoder` and then a `decoder`; the paper's have `width` 64 and 9 blocks."""

import torch
from torch import Tensor, nn

from trainables.networks.initialisation import small_normal
from trainables.networks.layers import conv, conv_up, normed

_SLOPE = 0.2


class _Block(nn.Sequential):
    """Its output is joined to its input, not added: the paper's parameter count allows nothing else."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(*normed(conv(inputs, width, 3)), conv(width, width, 3), nn.BatchNorm2d(width))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([super().forward(maps), maps], 1)


def encoder(channels: int, width: int) -> nn.Module:
    """Gives 4 × `width` maps of a quarter of the side."""
    convolutions = conv(channels, width, 7), conv(width, 2 * width, 3, 2), conv(2 * width, 4 * width, 3, 2)
    return small_normal(nn.Sequential(*(layer for one in convolutions for layer in normed(one))))


def decoder(channels: int, width: int, blocks: int) -> nn.Module:
    network = nn.Sequential(
        *(_Block(4 * width * (block + 1), 4 * width) for block in range(blocks)),
        *normed(conv_up(4 * width * (blocks + 1), 2 * width, 3)),
        *normed(conv_up(2 * width, width, 3)),
        conv(width, channels, 7),
        nn.BatchNorm2d(channels),
        nn.Tanh(),
    )
    return small_normal(network)


def discriminator(channels: int, width: int) -> nn.Module:
    """Gives an output for each 16-pixel patch."""
    keep_side = (1, 2, 1, 2)
    network = nn.Sequential(
        conv(channels, width, 4, 2),
        nn.LeakyReLU(_SLOPE, True),
        *(layer for times in (1, 2, 4) for layer in normed(conv(times * width, 2 * times * width, 4, 2), _SLOPE)),
        nn.ZeroPad2d(keep_side),
        *normed(nn.Conv2d(8 * width, 8 * width, 4), _SLOPE),
        nn.ZeroPad2d(keep_side),
        nn.Conv2d(8 * width, 1, 4),
    )
    return small_normal(network)
