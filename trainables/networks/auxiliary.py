"""AuxCNN's two training-time networks. A layer ahead of a normalisation has no bias, which it would cancel."""

from torch import Tensor, nn

from trainables.networks.initialisation import xavier


class RNet(nn.Sequential):
    """Rebuilds an image in [-1, 1] from a feature vector, doubling a small grid up to `size`."""

    def __init__(self, features: int, channels: int, size: int) -> None:
        side, doublings, width = size // 2, 1, 128
        while side % 2 == 0 and side > 8:
            side, doublings = side // 2, doublings + 1
        layers: list[nn.Module] = []
        for inputs, outputs in ((features, 1024), (1024, width * side**2)):
            layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(True)]
        layers.append(nn.Unflatten(1, (width, side, side)))
        for _ in range(doublings - 1):
            half = max(width // 2, 1)
            layers += [nn.ConvTranspose2d(width, half, 4, 2, 1, bias=False), nn.InstanceNorm2d(half), nn.ReLU(True)]
            width = half
        super().__init__(*layers, nn.ConvTranspose2d(width, channels, 4, 2, 1), nn.Tanh())
        xavier(self)


class DNet(nn.Module):
    """Gives a real-or-rebuilt logit for each 16-pixel patch, and class logits for the image."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(channels, 64, 4, 2, 1), nn.LeakyReLU(0.2, True)]
        for inputs, outputs, kernel, stride in ((64, 128, 4, 2), (128, 256, 4, 2), (256, 512, 4, 2), (512, 512, 3, 1)):
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, True)]
        self.body = nn.Sequential(*layers)
        self.patches = nn.Conv2d(512, 1, 3, 1, 1)
        self.classes = nn.Linear(512, classes)
        xavier(self)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.body(images)
        return self.patches(maps), self.classes(maps.mean((2, 3)))
