"""The optimiser that a config names, in its fastest form for the device."""

import functools
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from trainables.config import Training
from trainables.prefixes import under_prefix, with_prefix

# PyTorch starts at 2**16 and skips each step that overflows, which would cost a short fit its first steps.
_FIRST_LOSS_SCALE = 2.0**10


class Optimizer:
    """Steps one set of weights down a loss."""

    def __init__(self, weights: list[nn.Parameter], config: Training, clip_norm: float | None) -> None:
        self.weights = weights
        self.clip_norm = clip_norm
        self.combine_gradients: Callable[[], None] | None = None
        self._config = config
        self._scaler = torch.amp.GradScaler("cpu", enabled=False)

    def scale_losses(self) -> None:
        """For fp16, in which small gradients would round to zero. A step whose gradients overflow is skipped."""
        self._scaler = torch.amp.GradScaler(self.weights[0].device.type, init_scale=_FIRST_LOSS_SCALE)

    @functools.cached_property
    def rule(self) -> torch.optim.Optimizer:
        """Made at first use. AdaGrad lays out its sums at once, and the weights' layout changes after `__init__`."""
        return _create_rule(self.weights, self._config)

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
        slots: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            index, name = key.split(".")
            if index == "scaler":
                continue
            if name != "step":
                # Fused kernels walk raw memory, so a moment must be laid out exactly as its weight is.
                value = torch.empty_like(self.weights[int(index)]).copy_(value)
            slots.setdefault(int(index), {})[name] = value
        self.rule.load_state_dict({**self.rule.state_dict(), "state": slots})


def _create_rule(weights: list[nn.Parameter], config: Training) -> torch.optim.Optimizer:
    cuda, lr, decay = weights[0].is_cuda, config.lr, config.weight_decay
    match config.optimizer:
        case "adam":
            betas = (config.beta1, 0.999)
            return torch.optim.Adam(weights, lr, betas, weight_decay=decay, fused=True, capturable=cuda)
        case "rmsprop":
            return torch.optim.RMSprop(weights, lr, weight_decay=decay, capturable=cuda)
        case "adagrad":
            return torch.optim.Adagrad(weights, lr, weight_decay=decay)
