"""The optimiser that a config names, in its fastest form for the device."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from trainables.config import Training
from trainables.prefixes import under_prefix, with_prefix

# PyTorch starts at 2**16 and skips each step that overflows, which would cost a short fit its first steps.
_FIRST_LOSS_SCALE = 2.0**10


class Optimizer:
    """Steps one set of weights down a loss. A weight in `lr_scales` learns at that share of the config's rate."""

    def __init__(self, weights: list[nn.Parameter], config: Training, clip_norm: float | None) -> None:
        self.weights = weights
        self.clip_norm = clip_norm
        self.lr_scales: dict[nn.Parameter, float] = {}
        self.combine_gradients: Callable[[], None] | None = None
        self._config = config
        self._scaler = torch.amp.GradScaler("cpu", enabled=False)

    def scale_losses(self) -> None:
        """For fp16, in which small gradients would round to zero. A step whose gradients overflow is skipped."""
        self._scaler = torch.amp.GradScaler(self.weights[0].device.type, init_scale=_FIRST_LOSS_SCALE)

    @functools.cached_property
    def rule(self) -> torch.optim.Optimizer:
        """Made at first use. AdaGrad lays out its sums at once, and the weights' layout changes after `__init__`."""
        return _create_rule(self._groups(), self._config)

    def _groups(self) -> list[dict[str, Any]]:
        """AdamW and SGD do not decay biases and normalisation gains, as is usual today."""
        config, groups = self._config, defaultdict(list)
        for weight in self.weights:
            is_spared = weight.ndim <= 1 and config.optimizer in ("adamw", "sgd")
            groups[config.lr * self.lr_scales.get(weight, 1), 0.0 if is_spared else config.weight_decay].append(weight)
        return [
            {"params": weights, "lr": self._changeable(lr), "peak_lr": lr, "weight_decay": decay}
            for (lr, decay), weights in groups.items()
        ]

    def _changeable(self, lr: float) -> float | Tensor:
        """A CUDA graph would keep a number for ever, but it reads a tensor anew."""
        return lr if self._config.schedule == "constant" else torch.tensor(lr, device=self.weights[0].device)

    def set_lr_share(self, share: float) -> None:
        """Under a schedule, the share of its peak that each rate has in the next step."""
        for group in self.rule.param_groups:
            group["lr"].fill_(share * group["peak_lr"])

    def minimize(self, loss: Tensor) -> None:
        """One update. Gradients pass through other networks in `loss`, but none is computed for them."""
        with torch.autocast(loss.device.type, enabled=False):
            self._scaler.scale(loss).backward(inputs=self.weights)
            if self.combine_gradients:
                self.combine_gradients()
            if self.clip_norm is not None:
                self._scaler.unscale_(self.rule)
                nn.utils.clip_grad_norm_(self.weights, self.clip_norm, foreach=True)
            self._scaler.step(self.rule)
            self._scaler.update()
            self.rule.zero_grad()

    def state(self) -> dict[str, Tensor]:
        saved = self.rule.state_dict()["state"]
        state = {f"{index}.{name}": value for index, slots in saved.items() for name, value in slots.items()}
        scaler = {name: torch.tensor(value) for name, value in self._scaler.state_dict().items()}
        return state | with_prefix("scaler.", scaler)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._scaler.load_state_dict({name: value.item() for name, value in under_prefix("scaler.", state).items()})
        weights = [weight for group in self.rule.param_groups for weight in group["params"]]
        slots: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            index, name = key.split(".")
            if index == "scaler":
                continue
            if name != "step":
                # Fused kernels walk raw memory, so a moment must be laid out exactly as its weight is.
                value = torch.empty_like(weights[int(index)]).copy_(value)
            slots.setdefault(int(index), {})[name] = value
        self.rule.load_state_dict({**self.rule.state_dict(), "state": slots})


def _create_rule(groups: list[dict[str, Any]], config: Training) -> torch.optim.Optimizer:
    cuda = groups[0]["params"][0].is_cuda
    match config.optimizer:
        case "adam" | "adamw":
            rule = torch.optim.Adam if config.optimizer == "adam" else torch.optim.AdamW
            return rule(groups, betas=(config.beta1, 0.999), fused=True, capturable=cuda)
        case "sgd":
            sgd = torch.optim.SGD(groups, momentum=config.beta1, fused=True)
            # The fused kernel would leave these uninitialised if fp16 skipped the first step.
            for weight in (weight for group in groups for weight in group["params"]):
                sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            return sgd
        case "rmsprop":
            return torch.optim.RMSprop(groups, capturable=cuda)
        case "adagrad":
            return torch.optim.Adagrad(groups)
