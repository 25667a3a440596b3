"""Replays a training step as a CUDA graph: one launch in place of a thousand."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], tuple[str, ...]]

# The first steps create optimiser state and library handles, which a capture must find in place.
_EAGER_STEPS = 2


class GraphedStep:
    """Keeps a graph for each phase and batch size. Every call is a real step: none is spent on warming up.

    Call it on a stream other than the default one, which cannot be captured.
    """

    def __init__(self) -> None:
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor, Tensor, tuple[str, ...]]] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, step: Step, inputs: Tensor, labels: Tensor, phase: Hashable) -> tuple[str, ...]:
        key = (phase, len(inputs))
        self._calls[key] += 1
        if self._calls[key] <= _EAGER_STEPS:
            return step(inputs, labels)
        if key not in self._graphs:
            graph, held_inputs, held_labels = torch.cuda.CUDAGraph(), inputs.clone(), labels.clone()
            # `torch.cuda.graph` would stall the whole device, and with it the fits on other streams.
            gc.disable()  # Destroying an old graph in the middle of a capture would spoil it.
            graph.capture_begin(pool=self._pool)
            try:
                names = step(held_inputs, held_labels)
            finally:
                gc.enable()
                graph.capture_end()
            self._graphs[key] = graph, held_inputs, held_labels, names
        graph, held_inputs, held_labels, names = self._graphs[key]
        held_inputs.copy_(inputs)
        held_labels.copy_(labels)
        graph.replay()
        return names
