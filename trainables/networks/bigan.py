"""BiGAN's three networks. The paper's have `width` 128, `latent` 1024 and `size` 100."""

import torch
from torch import Tensor, nn

from trainables.networks.initialisation import xavier
from trainables.networks.layers import conv, conv_up, normed

_SLOPE = 0.1


def _convolutions(channels: int, width: int) -> list[nn.Conv2d]:
    """They leave `width` maps of a quarter of the side."""
    return [conv(channels, 2 * width, 3), conv(2 * width, width, 3, 2), conv(width, width, 3), conv(width, width, 3, 2)]


def generator(channels: int, size: int, width: int, latent: int) -> nn.Module:
    side = size // 4
    network = nn.Sequential(
        nn.Linear(latent, width * side**2),
        nn.BatchNorm1d(width * side**2),
        nn.LeakyReLU(_SLOPE, True),
        nn.Unflatten(1, (width, side, side)),
        *normed(conv_up(width, width, 3, 2), _SLOPE),
        *normed(conv_up(width, width, 3, 1), _SLOPE),
        *normed(conv_up(width, 2 * width, 3, 2), _SLOPE),
        conv_up(2 * width, channels, 3, 1),
        nn.Tanh(),
    )
    return xavier(network)


def encoder(channels: int, size: int, width: int, latent: int) -> nn.Module:
    layers = (layer for convolution in _convolutions(channels, width) for layer in normed(convolution, _SLOPE))
    return xavier(nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * (size // 4) ** 2, latent)))


class Discriminator(nn.Module):
    """Tells an image with its encoding from a generated image with its noise."""

    def __init__(self, channels: int, size: int, width: int, latent: int, dropout: float) -> None:
        super().__init__()

        def activated(*layers: nn.Module) -> nn.Sequential:
            return nn.Sequential(*(x for one in layers for x in (one, nn.LeakyReLU(_SLOPE, True), nn.Dropout(dropout))))

        self.image = activated(*_convolutions(channels, width)).append(nn.Flatten())
        self.latent = activated(nn.Linear(latent, 4 * width), nn.Linear(4 * width, 4 * width))
        self.joint = activated(nn.Linear(width * (size // 4) ** 2 + 4 * width, 8 * width))
        self.joint.append(nn.Linear(8 * width, 1))
        xavier(self)

    def forward(self, images: Tensor, latents: Tensor) -> Tensor:
        return self.joint(torch.cat([self.image(images), self.latent(latents)], 1))
