"""The fixed rule for how a fit uses its hardware. docs/performance.md has the measurements behind it."""

from dataclasses import dataclass

import torch

from trainables.config import Config, Training

# Below this size a CPU spends more on converting weights than it saves on activations.
_SMALLEST_FAST_IMAGE = 48


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: str = "fp32"
    channels_last: bool = False
    threads: int = 1
    graphs: bool = False

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def autocast(self) -> torch.autocast:
        # A cache of converted weights would go stale when one optimiser steps in the middle of a GAN's step.
        return torch.autocast(self.device, torch.bfloat16, self.precision == "bf16", cache_enabled=False)


def choose_runtime(config: Config, device: str, threads: int = 1) -> Runtime:
    if device == "cuda":
        large, has_bf16 = True, torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        large, has_bf16 = config.image_size >= _SMALLEST_FAST_IMAGE, torch.cpu._is_avx512_bf16_supported()
    precision = config.precision if isinstance(config, Training) else "fp32"
    if precision == "auto":
        precision = "bf16" if large and has_bf16 else "fp32"
    return Runtime(device, precision, channels_last=large, threads=threads, graphs=device == "cuda")
