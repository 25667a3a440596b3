"""The methods and their one training loop, in plain PyTorch."""

from trainables.config import Config, Training, after_training
from trainables.method import Method, Task

__all__ = ["Config", "Method", "Task", "Training", "after_training"]
