"""Grad-CAM for any method: which parts of an image raise a class's logit."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torchcam.methods import GradCAM

from trainables.engine.feed import scoring_batch
from trainables.method import Method

# On a smaller grid, a map could hardly point at anything.
_SMALLEST_GRID = 4


def saliency_maps(method: Method, images: Tensor, classes: np.ndarray) -> np.ndarray | None:
    """(images, height, width) from 0 to 1, for one class of each image, on the coarse grid of a deep layer.

    None if the method's outputs are not logits, or if they depend on no layer that has a grid.
    """

    def logits(batch: Tensor) -> Tensor:
        return method.score(method.encode(batch.detach().requires_grad_()))  # A frozen encoder needs that gradient.

    with torch.enable_grad():
        layer = _deepest_grid_layer(method, lambda: logits(images[:1])) if method.gives_probabilities else None
        if layer is None:
            return None
        size, maps = scoring_batch(images.shape[-1], images.device.type), []
        with GradCAM(method, layer, reshape_transform=lambda output: _as_grid(layer, output)) as cam:
            for start in range(0, len(images), size):
                scores = logits(images[start : start + size])
                maps += cam(classes[start : start + size].tolist(), scores)
    return torch.cat(maps).nan_to_num().cpu().numpy()


def _deepest_grid_layer(method: Method, logits: Callable[[], Tensor]) -> nn.Module | None:
    """A transformer that reads only its class token ignores its last patches, so the gradient has to decide."""
    outputs: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, _: object, output: object) -> None:
        outputs.pop(layer, None)  # Of a layer that is used twice, Grad-CAM sees the last use.
        if isinstance(output, Tensor) and output.requires_grad and _has_grid(layer, output):
            outputs[layer] = output

    hooks = [layer.register_forward_hook(note) for layer in method.modules() if layer is not method]
    try:
        scores = logits()
    finally:
        for hook in hooks:
            hook.remove()
    for layer, output in reversed(outputs.items()) if scores.requires_grad else ():
        [gradient] = torch.autograd.grad(scores[0, 0], output, retain_graph=True, allow_unused=True)
        if gradient is not None and _as_grid(layer, gradient).any():
            return layer
    return None


def _has_grid(layer: nn.Module, output: Tensor) -> bool:
    if output.ndim != 4 and not (output.ndim == 3 and isinstance(layer, nn.LayerNorm)):
        return False
    height, width = _as_grid(layer, output).shape[2:]
    return height == width >= _SMALLEST_GRID


def _as_grid(layer: nn.Module, output: Tensor) -> Tensor:
    """(batch, channels, height, width). Transformers have their channels last, and other tokens before the patches."""
    if output.ndim == 3:
        side = math.isqrt(output.shape[1])
        return output[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    has_channels_last = isinstance(layer, nn.LayerNorm) and output.shape[2] != output.shape[3]
    return output.permute(0, 3, 1, 2) if has_channels_last else output
