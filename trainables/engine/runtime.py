"""How a fit uses its hardware: precision, memory format and CUDA graphs. docs/performance.md has the measurements."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from trainables.config import Config, Training
from trainables.engine.cudnn import load_own_cudnn

# In float32 on a CPU, channels-last loses below this size.
_SMALLEST_CHANNELS_LAST = 48
_FIRST_WITH_TENSOR_CORES = (7, 0)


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
        half = torch.float16 if self.precision == "fp16" else torch.bfloat16
        # A cache of converted weights would go stale when one optimiser steps in the middle of a GAN's step.
        return torch.autocast(self.device, half, self.precision != "fp32", cache_enabled=False)


def choose_runtime(config: Config, device: str, threads: int = 1) -> Runtime:
    cuda = device == "cuda"
    if cuda:
        load_own_cudnn()
    precision: str = config.precision if isinstance(config, Training) else "fp32"
    if precision == "auto":
        precision = best_precision(device)
    channels_last = cuda or precision != "fp32" or config.image_size >= _SMALLEST_CHANNELS_LAST
    return Runtime(device, precision, channels_last, threads, graphs=cuda)


def best_precision(device: str) -> str:
    """What `precision: auto` means on this machine."""
    if has_bf16(device):
        return "bf16"
    has_tensor_cores = device == "cuda" and torch.cuda.get_device_capability() >= _FIRST_WITH_TENSOR_CORES
    return "fp16" if has_tensor_cores else "fp32"


def has_bf16(device: str) -> bool:
    """Whether the hardware has bf16 instructions. Emulated bf16 is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def full_float32() -> AbstractContextManager[None]:
    """Turns off a GPU's TF32 rounding in convolutions, so that a CPU reproduces the outputs."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
