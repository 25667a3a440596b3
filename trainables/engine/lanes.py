"""Runs several fits in one process, a step of each in turn. A lane is the place of one running fit.

On a GPU each lane has its own CUDA stream, so the fits' kernels overlap. Separate processes would only take turns
on the card, and a batch of 8 images fills a small part of it.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import islice

import torch

_MOST_LANES = 10


def default_lanes(device: str) -> int:
    return _MOST_LANES if device == "cuda" else 1


def run_in_lanes(fits: Iterable[Iterator[object]], device: str, lanes: int = 1) -> None:
    """Run each of `fits` to its end, up to `lanes` at a time. A fit must do all its work inside its iteration."""
    waiting = iter(fits)
    running = {fit: torch.cuda.Stream() if device == "cuda" else None for fit in islice(waiting, lanes)}
    while running:
        for fit, stream in list(running.items()):
            try:
                with nullcontext() if stream is None else torch.cuda.stream(stream):
                    next(fit)
            except StopIteration:
                del running[fit]
                running.update(dict.fromkeys(islice(waiting, 1), stream))
