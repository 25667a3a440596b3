"""A tiny method that goes wrong in the way that its parameters name."""

import ctypes
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from trainables import Method, Training
from trainables.config import after_training


@dataclass(frozen=True, kw_only=True)
class FaultyConfig(Training):
    fault: str = "none"
    rule: str = after_training("none")
    needs: str = ""


class Faulty(Method):
    Config = FaultyConfig
    slow_step_seconds = 1

    def __init__(self, config, task):
        super().__init__(config, task)
        if config.fault == "exit at the start":
            sys.exit("bad config")
        if config.needs and not Path(config.needs).exists():
            raise FileNotFoundError("the file that it needs is missing")
        self.net = nn.Linear(config.image_size**2, 2)
        self.optimizer = self.add_optimizer(self.net)
        self.steps = 0

    def step(self, images, labels):
        self.steps += 1
        if self.steps == 3:
            self.go_wrong()
        loss = nn.functional.cross_entropy(self.net(images.flatten(1)), labels)
        self.optimizer.minimize(loss)
        return {"class": loss}

    def go_wrong(self):
        match self.config.fault:
            case "exit":
                sys.exit(0)
            case "crash":
                ctypes.string_at(0)
            case "hang":
                ctypes.PyDLL(None).sleep(10_000)  # This keeps the interpreter's lock.
            case "print":
                while True:
                    os.write(1, b"still here " * 1000 + b"\n")
                    time.sleep(0.0005)

    def finish(self, batches):
        if self.config.fault == "exit at the end":
            sys.exit()
        end = time.monotonic() + 7
        while self.config.fault == "long finish" and time.monotonic() < end:
            pass

    def score(self, images):
        logits = self.net(images.flatten(1))
        return {"one row": logits[:1], "extra columns": logits.repeat(1, 2)}.get(self.config.fault, logits)


class OwnRule(Faulty):
    selects_epoch = False

    @classmethod
    def decide(cls, config, task, outputs, notes):
        scores, predicted = super().decide(config, task, outputs, notes)
        if config.rule == "exit":
            sys.exit(3)
        return {
            "nan": (scores * np.nan, predicted),
            "one score": (scores[:, 1], predicted),
            "signs": (scores, 2 * predicted - 1),
            "fractions": (scores, scores[:, 1]),
            "names": (scores, np.array(task.classes)[predicted]),
            "scores alone": scores,
        }.get(config.rule if config.fault == "none" else config.fault, (scores, predicted))
