"""Pretrained weights for a `Backbone`, from the model hub or from a file."""

from pathlib import Path

import torch
from torch import Tensor

from trainables.method import Task
from trainables.networks.backbones import WITHOUT_IMAGENET, Backbone
from trainables.prefixes import under_prefix, with_prefix

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def imagenet_weights(backbone: str) -> dict[str, Tensor]:
    """torchvision's ImageNet weights where timm has them, as the papers used; else timm's default."""
    import timm
    import torchvision

    if backbone in WITHOUT_IMAGENET:
        raise ValueError(f"weights must be none for {backbone}, which has no ImageNet weights")
    try:
        if backbone == "alexnet":
            state = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.get_state_dict(weights_only=True)
            return _as_start(dict(state), _IMAGENET_MEAN, _IMAGENET_STD)
        name = next(iter(timm.list_pretrained(f"{backbone}.tv_in1k")), backbone)
        net = timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # The hub's client raises many kinds, none of them documented.
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"the ImageNet weights of {backbone} could not be downloaded ({cause}); "
            "set weights to a safetensors file, or to none"
        ) from error
    config: dict = net.pretrained_cfg  # type: ignore[assignment]
    return _as_start(net.state_dict(), config["mean"], config["std"])


def file_weights(path: Path) -> dict[str, Tensor]:
    """A timm state dict, taken to expect ImageNet's normalisation, or the weights of an exported model."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        state = load_file(path)
    except SafetensorError as error:
        raise ValueError(f"weights must be a safetensors file, and {path} is not ({error})") from error
    return backbone_of(state) or _as_start(state, _IMAGENET_MEAN, _IMAGENET_STD)


def backbone_of(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The backbone's part of a method's weights."""
    return under_prefix("backbone.", weights)


def _as_start(state: dict[str, Tensor], mean: tuple[float, ...], std: tuple[float, ...]) -> dict[str, Tensor]:
    centre, spread = (torch.tensor(values).view(1, -1, 1, 1) for values in (mean, std))
    return {**with_prefix("net.", state), "scale": 0.5 / spread, "shift": (0.5 - centre) / spread}


def check_start(backbone: str, image_size: int, start: dict[str, Tensor]) -> None:
    """Raise ValueError unless `start` has exactly the tensors of `backbone`."""
    Backbone(backbone, image_size, Task(classes=(), channels=3, start=start))
