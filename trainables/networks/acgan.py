"""The generators and discriminators of the two AC-GAN papers."""

from itertools import pairwise

from torch import Tensor, nn

from trainables.networks.initialisation import small_normal
from trainables.networks.layers import conv, conv_up, normed

_SLOPE = 0.2


class Discriminator(nn.Module):
    """Gives a real-or-generated logit and class logits, from the `features` values that `body` yields."""

    def __init__(self, body: list[nn.Module], features: int, classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*body, nn.Flatten())
        self.source = nn.Linear(features, 1)
        self.classes = nn.Linear(features, classes)
        small_normal(self)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(images)
        return self.source(features), self.classes(features)


def _dcgan_stages(size: int, width: int) -> tuple[int, list[int]]:
    """The side of the smallest maps, and the channels after each halving: 4, and 64 to 512, in the paper."""
    widths: list[int] = []
    while size % 2 == 0 and size >= 8:
        size, widths = size // 2, [*widths, width * min(2 ** len(widths), 8)]
    return size, widths


def dcgan_discriminator(channels: int, size: int, width: int, classes: int) -> Discriminator:
    side, widths = _dcgan_stages(size, width)
    body: list[nn.Module] = [conv(channels, width, 4, 2, bias=False), nn.LeakyReLU(_SLOPE, True)]
    for inputs, outputs in pairwise(widths):
        body += normed(conv(inputs, outputs, 4, 2, bias=False), _SLOPE)
    return Discriminator([*body, nn.Conv2d(widths[-1], width, side, bias=False)], width, classes)


def dcgan_generator(channels: int, size: int, width: int, latent: int) -> nn.Module:
    side, widths = _dcgan_stages(size, width)
    layers = [nn.Unflatten(1, (latent, 1, 1)), *normed(nn.ConvTranspose2d(latent, widths[-1], side, bias=False))]
    for inputs, outputs in pairwise(reversed(widths)):
        layers += normed(conv_up(inputs, outputs, 4, bias=False))
    return small_normal(nn.Sequential(*layers, conv_up(width, channels, 4, bias=False), nn.Tanh()))


def odena_discriminator(channels: int, size: int, width: int, classes: int, dropout: float) -> Discriminator:
    body: list[nn.Module] = [conv(channels, width, 3, 2), nn.LeakyReLU(_SLOPE, True), nn.Dropout(dropout)]
    for stride in (1, 2, 1, 2, 1):
        body += [*normed(conv(width, 2 * width, 3, stride, bias=False), _SLOPE), nn.Dropout(dropout)]
        width *= 2
    return Discriminator(body, width * (size // 8) ** 2, classes)


def odena_generator(channels: int, size: int, width: int, latent: int) -> nn.Module:
    side = size // 8
    network = nn.Sequential(
        nn.Linear(latent, 24 * width * side**2),
        nn.ReLU(True),
        nn.Unflatten(1, (24 * width, side, side)),
        *normed(conv_up(24 * width, 12 * width, 5, bias=False)),
        *normed(conv_up(12 * width, 6 * width, 5, bias=False)),
        conv_up(6 * width, channels, 5),
        nn.Tanh(),
    )
    return small_normal(network)
