"""Runs several fits in one process, in turns. On a GPU each has a stream, so their kernels overlap.

Processes that share a GPU only take turns on it, and a batch of 8 fills a small part of a large card.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

_MOST_LANES = 10


def default_lanes(device: str) -> int:
    return _MOST_LANES if device == "cuda" else 1


class Lane:
    """A stream and a random state of one's own: a fit computes the same alone as in company."""

    def __init__(self, device: str) -> None:
        if device == "cuda":
            torch.cuda.init()  # Its default generators exist only after this.
        self._stream = torch.cuda.Stream() if device == "cuda" else None
        self._random = torch.Generator(device)

    @contextmanager
    def entered(self) -> Iterator[None]:
        if self._stream is None:
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(self._random.get_state())
                yield
                self._random.set_state(torch.get_rng_state())
        else:
            # A graph keeps drawing from the state that was current when it was captured.
            torch.cuda.default_generators[self._stream.device.index].graphsafe_set_state(self._random)
            with torch.cuda.stream(self._stream):
                yield


def run_in_lanes(fits: Iterable[Iterator[object]], device: str, lanes: int = 1) -> None:
    """Exhaust each of `fits`, up to `lanes` at a time. A fit must do all its work inside its iteration."""
    waiting = iter(fits)
    running = {Lane(device): fit for _, fit in zip(range(lanes), waiting, strict=False)}
    while running:
        for lane, fit in list(running.items()):
            with lane.entered():
                ended = next(fit, lane) is lane
            if ended:
                del running[lane]
                if (following := next(waiting, None)) is not None:
                    running[lane] = following
