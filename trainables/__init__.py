"""The methods and their one training loop, in plain PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from trainables.config import Config, Training, after_training

if TYPE_CHECKING:
    from trainables.method import Method, Task

__all__ = ["Config", "Method", "Task", "Training", "after_training"]


def __getattr__(name: str) -> Any:
    """PyTorch loads on first use: reading data needs `trainables.view` alone."""
    if name not in __all__:
        raise AttributeError(f"module 'trainables' has no attribute {name!r}")
    return getattr(importlib.import_module("trainables.method"), name)
