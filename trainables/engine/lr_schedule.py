"""How the learning rate changes over a fit. It depends on the step alone, so a fit resumes anywhere."""

import math
from collections.abc import Callable

import torch

from trainables.config import Training


def cosine_shares(config: Training, steps: int) -> Callable[[int], float]:
    """The share of the peak rate in each step, from 0: a linear warm-up, and then half a cosine down to nothing."""
    from timm.scheduler import CosineLRScheduler

    # timm replaces an optimiser's rates, which a CUDA graph would not see. So it gets a stand-in, whose peak is 1.
    stand_in = torch.optim.SGD([torch.zeros(0)], lr=1)
    warmup = min(math.ceil(config.warmup * steps), steps - 1)
    scheduler = CosineLRScheduler(
        stand_in, steps - warmup, warmup_t=warmup, warmup_lr_init=1 / (warmup + 1), warmup_prefix=True
    )

    def share(step: int) -> float:
        scheduler.step(step)
        return stand_in.param_groups[0]["lr"]

    return share
