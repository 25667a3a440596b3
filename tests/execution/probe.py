"""A tiny method that a test can watch, slow and break through files in $PROBE. None of that changes what it learns."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from trainables import Method, Training


@dataclass(frozen=True, kw_only=True)
class ProbeConfig(Training):
    backbone: str = "probe"
    weights: str = "none"
    dropout: float = 0.2
    fails: bool = False
    flip: bool = True


class Probe(Method):
    Config = ProbeConfig

    def __init__(self, config, task):
        super().__init__(config, task)
        self.backbone = nn.Sequential(nn.Conv2d(1, 4, 3, 2, bias=False), nn.BatchNorm2d(4), nn.ReLU())
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Dropout(config.dropout), nn.Linear(36, 2))
        self.optimizer = self.add_optimizer(self.backbone, self.head, clip_norm=1.0)

    def step(self, images, labels):
        if self.config.fails:
            raise ValueError("this cell was told to fail")
        if "PROBE" in os.environ:
            obey(Path(os.environ["PROBE"]), len(images))
        loss = nn.functional.cross_entropy(self.score(images), labels)
        self.optimizer.minimize(loss)
        return {"class": loss}

    def score(self, images):
        return self.head(self.backbone(images))

    def pictures(self, images):
        return {"inputs": images}


def obey(folder, batch):
    with (folder / "steps").open("a") as steps:
        print(os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES") or "-", batch, file=steps)
    with contextlib.suppress(FileNotFoundError):
        (folder / "die-while-saving").unlink()
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    with contextlib.suppress(FileNotFoundError):
        (folder / "run-out-of-memory").unlink()
        raise torch.OutOfMemoryError("CUDA out of memory")
    if (folder / "slow").exists():
        time.sleep(0.5)
