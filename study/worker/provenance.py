"""What a fit ran on."""

import functools
import platform
import re
from importlib.metadata import distributions
from pathlib import Path

import torch

_LIBRARIES = ("medsweep", "torch", "torchvision", "timm", "numpy", "ray")


@functools.cache
def provenance(device: str) -> dict[str, str]:
    versions = {f"version.{name}": found.version for name in _LIBRARIES for found in distributions(name=name)}
    hardware = torch.cuda.get_device_name() if device == "cuda" else _processor()
    return {"hardware": hardware, "version.python": platform.python_version(), **versions}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()
