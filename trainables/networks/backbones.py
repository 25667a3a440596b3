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
from trainables.prefixes import under_prefix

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
    """Maps images in [-1, 1] to `features` pooled values. It starts from `task.start`, or else from Xavier weights.

    `scale` and `shift` apply the normalisation that the pretrained weights expect. Weights that were trained on
    colour keep their three input channels, and get a grey image as three equal ones, exactly as when it is opened
    as RGB.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, image_size: int, task: Task) -> None:
        super().__init__()
        self._name = name
        self._image_size = image_size
        if task.start is None:
            self._create(task.channels)
            xavier(self.net)
        else:
            self._create(max(task.channels, _channels(task.start)), task.start)

    def forward(self, images: Tensor) -> Tensor:
        return self.net(torch.addcmul(self.shift, images, self.scale))

    def _create(self, channels: int, start: Mapping[str, Tensor] | None = None) -> None:
        self.register_buffer("scale", torch.ones(1, channels, 1, 1))
        self.register_buffer("shift", torch.zeros(1, channels, 1, 1))
        try:
            self.net, self.features = create_network(self._name, channels, self._image_size, start)
        except RuntimeError as error:
            if "loading state_dict" not in str(error):
                raise
            cause = str(error).splitlines()[1].strip()[:120]
            raise ValueError(f"the starting weights do not fit backbone {self._name} ({cause})") from error
        if start is not None:
            self.scale.copy_(start["scale"])
            self.shift.copy_(start["shift"])

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Only the stored weights tell whether a grey model's network has one input channel or three."""
        stored = under_prefix(prefix, state_dict)
        if "scale" in stored and _channels(stored) != self.scale.shape[1]:
            with self.scale.device:
                self._create(_channels(stored))
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _channels(weights: Mapping[str, Tensor]) -> int:
    return weights["scale"].shape[1]


def create_network(
    name: str, channels: int, image_size: int, start: Mapping[str, Tensor] | None = None
) -> tuple[nn.Module, int]:
    """A network without its classifier, and the length of its output. `start` has the weights of a `Backbone`."""
    import timm

    if name == "alexnet" or name in WITHOUT_IMAGENET:
        net, features = _own_network(name, channels, image_size)
        if start is not None:
            first, last = ("features.0", "classifier.6") if name == "alexnet" else ("conv1", "fc")
            timm.models.load_pretrained(net, _source(start, first, last), num_classes=0, in_chans=channels)
        return net, features
    published = timm.get_pretrained_cfg(name)
    assert published, "check_backbone has accepted the name"
    options: dict[str, Any] = {"zero_init_last": False} if name.startswith("resnet") else {}
    if published.fixed_input_size:
        options["img_size"] = image_size
    if start is not None:
        options["pretrained"] = True
        options["pretrained_cfg_overlay"] = _source(start, published.first_conv, published.classifier)
    model: Any = timm.create_model(name, num_classes=0, in_chans=channels, **options)
    model.pretrained_cfg.pop("state_dict", None)  # Or the network would hold a second copy of its weights.
    return model, model.head_hidden_size


def _source(start: Mapping[str, Tensor], first_conv: Any, classifier: Any) -> dict[str, Any]:
    """Describes `start` to timm's loader, which adapts the first layer and resizes position embeddings.

    The old classifier is dropped here. If timm dropped it, it would also pass over any other missing tensor.
    """
    classifiers = [classifier] if isinstance(classifier, str) else classifier or []
    dropped = tuple(f"{name}." for name in classifiers)
    return {
        "state_dict": {key: value for key, value in under_prefix("net.", start).items() if not key.startswith(dropped)},
        "first_conv": first_conv,
        "input_size": (_channels(start), 224, 224),
        "num_classes": 0,
        "label_offset": 0,
    }


def _own_network(name: str, channels: int, image_size: int) -> tuple[nn.Module, int]:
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
    if name == "resnet18_small":  # MedMNIST's, for 28 px: the stem keeps the image's size.
        net, features = create_network("resnet18", channels, image_size)
        net.conv1 = nn.Conv2d(channels, 64, 3, 1, 1, bias=False)
        net.maxpool = nn.Identity()
        return net, features
    blocks = SHALLOW_RESNETS[name]
    widths = (64, 128, 256)[: len(blocks)]
    block: Any = timm.models.resnet.BasicBlock
    net = timm.models.ResNet(block, blocks, 0, channels, channels=widths, zero_init_last=False)
    for missing in range(len(blocks) + 1, 5):
        net.add_module(f"layer{missing}", nn.Identity())
    return net, widths[-1]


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
