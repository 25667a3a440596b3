"""A method outside the loop, for tests that watch single steps."""

import torch

from trainables import Task
from trainables.registry import load_method

TASK = Task(("clear", "spot"), channels=1, positive=1)
RESNET = {"backbone": "resnet12", "weights": "none", "image_size": 16}


def build(name, task=TASK, seed=0, **params):
    torch.manual_seed(seed)
    method = load_method(name)
    return method(method.Config(**params), task).train()


def batch(seed=0, count=8, size=16):
    images = torch.rand(count, 1, size, size, generator=torch.Generator().manual_seed(seed)) * 2 - 1
    return images, torch.arange(count) % 2


def step(method, number=0, steps=100, given=None):
    method.phase = method.phase_at(number, steps)
    images, labels = given or batch(number)
    return method.step(method.encode(images), labels)


def flat(network):
    return torch.cat([weight.detach().flatten() for weight in network.parameters()])
