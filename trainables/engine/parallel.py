"""One fit on several processes, each with a shard of every batch. They must have joined a process group.

The arithmetic is that of one process: the whole batch is drawn and augmented alike everywhere, batch normalisation
uses the whole batch's statistics, and gradients are summed by each shard's weight. Only dropout masks and rounding
differ. Every process holds the same state, so one checkpoint serves any number of them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from trainables.config import Training
from trainables.engine.loop import Job, Run
from trainables.engine.randomness import RandomStreams
from trainables.engine.runtime import Runtime
from trainables.method import Method
from trainables.optimizers import Optimizer


def check_parallel(method: Method, workers: int) -> None:
    """Raise ValueError unless `method` gives the same update when its batch is divided among `workers`."""
    config = method.config
    if not isinstance(config, Training) or len(method.optimizers) != 1:
        raise ValueError(f"workers above 1 needs a method with one optimiser, not {len(method.optimizers)}")
    config.require("batch_size", config.batch_size >= workers, f"at least workers ({workers})")
    if reason := method.needs_whole_batch():
        raise ValueError(f"workers above 1 cannot go with {reason}")


class ParallelRun(Run):
    def __init__(self, job: Job, runtime: Runtime) -> None:
        super().__init__(job, replace(runtime, graphs=False))
        self._rank, self._workers = dist.get_rank(), dist.get_world_size()
        check_parallel(self.method, self._workers)
        self._weight = 1.0
        self._sum_gradients_of(self.method.optimizers[0])

    def _shard(self, rows: Tensor) -> Tensor:
        """This worker's rows. If there are fewer rows than workers, every worker takes all of them."""
        return rows.tensor_split(self._workers)[self._rank] if len(rows) >= self._workers else rows

    def _learn(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        shard = self._shard(labels)
        self._weight = len(shard) / len(labels) if len(labels) >= self._workers else 1 / self._workers
        # The fit's streams must advance alike on every worker, so a shard draws from streams of its own.
        seed = hash((self.job.seed, self.position.step, self._rank)) % 2**63
        with RandomStreams(self.runtime.device, seed).active(), _WholeBatchNorm():
            losses = self.method.step(self._shard(inputs), shard)
        means = torch.stack([loss.detach().float() for loss in losses.values()]) * self._weight
        dist.all_reduce(means)
        return dict(zip(losses, means, strict=True))

    def _sum_gradients_of(self, optimizer: Optimizer) -> None:
        minimize = optimizer.minimize

        def sum_gradients() -> None:
            gradients = [weight.grad for weight in optimizer.weights if weight.grad is not None]
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            dist.all_reduce(flat)
            for gradient, total in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(total.view(gradient.shape))

        def weighted(loss: Tensor) -> None:
            minimize(loss * self._weight)

        optimizer.minimize = weighted  # type: ignore[method-assign]
        optimizer.combine_gradients = sum_gradients

    def _score(self, cases: Tensor, is_final: bool = False) -> Tensor:
        """Each worker scores a shard and receives the others', so all choose the same epoch and stop together."""
        parts: list[Any] = [None] * self._workers
        dist.all_gather_object(parts, super()._score(self._shard(cases), is_final))
        return torch.cat(parts) if len(cases) >= self._workers else parts[0]


class _Sum(torch.autograd.Function):
    """The sum over all processes, through which each one's loss reaches the others' images."""

    @staticmethod
    def forward(_: Any, value: Tensor) -> Tensor:
        total = value.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


class _WholeBatchNorm(TorchFunctionMode):
    """Batch normalisation over all workers' shards. Unlike `nn.SyncBatchNorm`, it also runs on CPUs."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is nn.functional.batch_norm and kwargs["training"]:
            return _normalise(*args, kwargs["weight"], kwargs["bias"], kwargs["momentum"], kwargs["eps"])  # type: ignore[call-arg]
        return function(*args, **kwargs)


def _normalise(
    inputs: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
) -> Tensor:
    others, shape = [0, *range(2, inputs.ndim)], [-1, *[1] * (inputs.ndim - 2)]
    values = inputs.float()
    var, mean = (moment.double() for moment in torch.var_mean(values, others, correction=0))
    count = values.numel() / len(mean)
    count, first, second = _Sum.apply(count * torch.stack([torch.ones_like(mean), mean, var + mean**2]))
    mean, var = first / count, second / count - (first / count) ** 2
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.float(), momentum)
            running_var.lerp_((var * count / (count - 1)).float(), momentum)
    scale = (var + eps).rsqrt().float() * (1 if weight is None else weight)
    normalised = (values - mean.float().view(shape)) * scale.view(shape)
    return (normalised if bias is None else normalised + bias.view(shape)).to(inputs.dtype)
