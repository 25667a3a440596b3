"""The convolutional autoencoder. The paper's has `width` 64; with a `latent`, a dense layer follows the maps."""

from torch import nn

from trainables.networks.initialisation import xavier
from trainables.networks.layers import conv, conv_up, normed


def encoder(channels: int, shape: tuple[int, int], width: int, latent: int | None) -> nn.Module:
    network = nn.Sequential(
        *normed(conv(channels, 4 * width, 3)),
        conv(4 * width, 2 * width, 3, 2),
        nn.ReLU(True),
        *normed(conv(2 * width, width, 3, 2)),
    )
    if latent:
        network.extend([nn.Flatten(), nn.Linear(width * (shape[0] // 4) * (shape[1] // 4), latent)])
    return xavier(network)


def decoder(channels: int, shape: tuple[int, int], width: int, latent: int | None) -> nn.Module:
    rows, columns = shape[0] // 4, shape[1] // 4
    dense = [nn.Linear(latent, width * rows * columns), nn.Unflatten(1, (width, rows, columns))] if latent else []
    network = nn.Sequential(
        *dense,
        *normed(conv_up(width, 2 * width, 3)),
        *normed(conv_up(2 * width, 4 * width, 3)),
        conv(4 * width, channels, 3),
        nn.Tanh(),
    )
    return xavier(network)
