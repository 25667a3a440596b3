"""The one backbone factory: any timm model by name, three ResNets that timm lacks, and AlexNet.

timm and torchvision take seconds to import, so they load only when a network is really needed.
"""

import difflib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from trainables.method import Task
from trainables.networks.initialisation import xavier

SHALLOW_RESNETS = {"resnet12": (2, 2), "resnet44": (7, 7, 7)}
WITHOUT_IMAGENET = (*SHALLOW_RESNETS, "resnet18_small")

# Billions of multiply-adds in one forward pass at 224 px, and millions of weights.
_SIZES = {
    "resnet12": (1.0, 1),
    "resnet18": (1.8, 11),
    "resnet18_small": (27.2, 11),
    "resnet34": (3.7, 21),
    "resnet44": (4.8, 11),
    "resnet50": (4.1, 24),
    "alexnet": (0.7, 57),
    "vgg16": (15.5, 134),
    "vgg19": (19.6, 140),
}


class Backbone(nn.Module):
    """Maps images in [-1, 1] to `features` pooled values, from `task.start` or else from Xavier weights.

    `scale` and `shift` turn the images into what the starting weights were trained on.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, image_size: int, task: Task) -> None:
        super().__init__()
        self.net, self.features = create_network(name, task.channels, image_size)
        self.register_buffer("scale", torch.ones(1, task.channels, 1, 1))
        self.register_buffer("shift", torch.zeros(1, task.channels, 1, 1))
        if task.start is None:
            xavier(self.net)
        else:
            self._start_from(task.start, name)

    def forward(self, images: Tensor) -> Tensor:
        return self.net(torch.addcmul(self.shift, images, self.scale))

    def _start_from(self, start: Mapping[str, Tensor], name: str) -> None:
        """Load every tensor; those of the old classifier are the only ones that may be left over."""
        state = {}
        for key, own in self.state_dict().items():
            given = start.get(key, own if key.endswith("num_batches_tracked") else None)
            if given is not None and given.ndim == 4 and {given.shape[1], own.shape[1]} == {1, 3}:
                # A grey image counts as three equal channels.
                merged = given.mean(1, keepdim=True)
                if key not in ("scale", "shift"):
                    merged = merged * given.shape[1] / own.shape[1]
                given = merged.expand(-1, own.shape[1], -1, -1)
            if given is None or given.shape != own.shape:
                raise ValueError(f"the starting weights do not fit backbone {name}: they lack its {key}")
            state[key] = given
        spare = [key for key in start if key not in state and not _is_classifier(key)]
        if spare:
            raise ValueError(f"the starting weights do not fit backbone {name}: it has no {spare[0]}")
        self.load_state_dict(state)


def _is_classifier(key: str) -> bool:
    return key.split(".")[1].startswith(("fc", "head", "classif", "last_linear"))


def create_network(name: str, channels: int, image_size: int) -> tuple[nn.Module, int]:
    """A network without its classifier, and the length of its output."""
    import timm
    import torchvision

    net: Any
    if name == "alexnet":
        if image_size < 63:
            raise ValueError(f"image_size must be at least 63 for alexnet, not {image_size}")
        net = torchvision.models.alexnet()
        net.features[0] = nn.Conv2d(channels, 64, 11, 4, 2)
        net.classifier[6] = nn.Identity()
        return net, 4096
    if blocks := SHALLOW_RESNETS.get(name):
        widths = (64, 128, 256)[: len(blocks)]
        block: Any = timm.models.resnet.BasicBlock
        net = timm.models.ResNet(block, blocks, 0, channels, channels=widths, zero_init_last=False)
        for missing in range(len(blocks) + 1, 5):
            net.add_module(f"layer{missing}", nn.Identity())
        return net, widths[-1]
    if name == "resnet18_small":  # MedMNIST's, for 28 px: the stem keeps the image's size.
        net, features = create_network("resnet18", channels, image_size)
        net.conv1, net.maxpool = nn.Conv2d(channels, 64, 3, 1, 1, bias=False), nn.Identity()
        return net, features
    options: dict = {"zero_init_last": False} if name.startswith("resnet") else {}
    if timm.get_pretrained_cfg(name).fixed_input_size:  # type: ignore[union-attr]
        options["img_size"] = image_size
    net = timm.create_model(name, num_classes=0, in_chans=channels, **options)
    return net, net.head_hidden_size


def check_backbone(name: str) -> None:
    if name in _SIZES:
        return
    import timm

    if not timm.is_model(name):
        nearest = difflib.get_close_matches(name, [*_SIZES, *timm.list_models()], n=1, cutoff=0)[0]
        own = ", ".join(["alexnet", *WITHOUT_IMAGENET])
        raise ValueError(f"backbone must be a timm model or one of {own}, not {name!r}; did you mean {nearest!r}?")


def backbone_work(name: str, image_size: int) -> float:
    """Rough cost of a forward pass. At small sizes the weights' traffic outweighs the arithmetic."""
    multiply_adds, weights = _SIZES.get(name, _SIZES["resnet50"])
    return multiply_adds * (image_size / 224) ** 2 + 0.012 * weights
