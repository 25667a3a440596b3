"""Replays a training step as a CUDA graph: one launch in place of a thousand."""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from trainables.engine.randomness import RandomStreams

Step = Callable[[Tensor, Tensor], tuple[str, ...]]
# A graph, the inputs and labels that it reads, and the names of its losses.
_Graph = tuple[torch.cuda.CUDAGraph, Tensor, Tensor, tuple[str, ...]]

# The first steps create optimiser state and library handles, which a capture must find in place.
_EAGER_STEPS = 2


class GraphedStep:
    """Keeps a graph for each phase and batch size. Every call is a real step: none is spent on warming up.

    A step that waits for the device, or draws random numbers on the host, cannot be replayed. Some backbones do
    either, so the last eager step is watched, and such a fit stays eager.

    Call it on a stream other than the default one, which cannot be captured.
    """

    def __init__(self, random: RandomStreams) -> None:
        self._random = random
        self._is_capturable = True
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, _Graph] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, step: Step, inputs: Tensor, labels: Tensor, phase: Hashable) -> tuple[str, ...]:
        key = (phase, len(inputs))
        self._calls[key] += 1
        if self._is_capturable and self._calls[key] == _EAGER_STEPS:
            return self._watch(step, inputs, labels)
        if not self._is_capturable or self._calls[key] < _EAGER_STEPS:
            with self._random.active():
                return step(inputs, labels)
        if key not in self._graphs:
            with self._random.active():
                self._graphs[key] = self._capture(step, inputs.clone(), labels.clone())
        graph, held_inputs, held_labels, names = self._graphs[key]
        held_inputs.copy_(inputs)
        held_labels.copy_(labels)
        graph.replay()
        return names

    def _watch(self, step: Step, inputs: Tensor, labels: Tensor) -> tuple[str, ...]:
        before = self._random.state()
        with warnings.catch_warnings(record=True, action="always") as caught, self._random.active():
            torch.cuda.set_sync_debug_mode("warn")
            try:
                names = step(inputs, labels)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        after = self._random.state()
        has_waited = any("called a synchronizing" in str(warning.message) for warning in caught)
        has_drawn = any(not torch.equal(before[name], after[name]) for name in before.keys() - {"cuda"})
        self._is_capturable = not (has_waited or has_drawn)
        return names

    def _capture(self, step: Step, inputs: Tensor, labels: Tensor) -> _Graph:
        # `torch.cuda.graph` would stall the whole device, and with it the fits on other streams.
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # Destroying an old graph in the middle of a capture would spoil it.
        graph.capture_begin(pool=self._pool)
        try:
            names = step(inputs, labels)
        finally:
            gc.enable()
            graph.capture_end()
        return graph, inputs, labels, names
