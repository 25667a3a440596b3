"""The two training functions that medsweep is measured against. They need neither Ray nor MLflow.

Both take the networks and the update from `trainables`, so the mathematics is the same, and so they too do no
forward pass twice. All else is theirs:

- stock is PyTorch as Ray's tutorials have it: ImageFolder, DataLoader, float32, a default optimiser;
- tuned adds what an expert would: resized images kept in memory on the device, batched augmentation, fused Adam,
  channels-last, autocast, and no host synchronisation in an epoch.
"""

import copy
import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

from trainables import Task
from trainables.engine.augmentation import augment
from trainables.engine.runtime import has_bf16
from trainables.engine.samplers import draw_epoch
from trainables.engine.schedule import Schedule
from trainables.networks.pretrained import imagenet_weights
from trainables.registry import load_method

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class PlainOptimizer:
    """zero_grad, backward, step."""

    def __init__(self, weights, config, clip_norm, fused):
        self.weights, self.clip_norm = weights, clip_norm
        options = {"lr": config.lr, "weight_decay": config.weight_decay}
        if config.optimizer == "adam":
            self.rule = torch.optim.Adam(weights, betas=(config.beta1, 0.999), fused=fused or None, **options)
        else:
            self.rule = {"rmsprop": torch.optim.RMSprop, "adagrad": torch.optim.Adagrad}[config.optimizer](
                weights, **options
            )

    def minimize(self, loss):
        with torch.autocast(DEVICE, enabled=False):
            self.rule.zero_grad()
            loss.backward()
            if self.clip_norm:
                torch.nn.utils.clip_grad_norm_(self.weights, self.clip_norm)
            self.rule.step()


def resized_images(root, size, mode):
    """(images, channels, size, size) uint8 in ImageFolder's order, decoded on every core."""

    def load(path):
        with Image.open(path) as image:
            return np.atleast_3d(image.convert(mode).resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)

    paths = sorted(Path(root).glob("*/*"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(load, paths)))


@functools.cache
def _images_on_device(root, size, channels):
    return torch.from_numpy(resized_images(root, size, "L" if channels == 1 else "RGB")).to(DEVICE)


class MemoryBatches:
    def __init__(self, trial, config, _workers):
        self.pixels = _images_on_device(trial["data"], config.image_size, trial["channels"])
        self.config = config
        self.labels = torch.tensor(trial["labels"], device=DEVICE)

    def __call__(self, rows, training=False):
        size = self.config.batch_size * (1 if training else 4)
        for batch in torch.tensor(rows, device=DEVICE).split(size):
            images = self.pixels[batch] / 255
            images = augment(images, self.config) if training else images
            yield (images * 2 - 1).contiguous(memory_format=torch.channels_last), self.labels[batch]


class FileBatches:
    """Loaders live as long as the trial, so their worker processes start once."""

    def __init__(self, trial, config, workers):
        from torchvision import datasets, transforms

        def load(path):
            with Image.open(path) as image:
                return image.convert("L" if trial["channels"] == 1 else "RGB")

        changes = [transforms.RandomHorizontalFlip()] * config.flip
        changes += [transforms.RandomVerticalFlip()] * config.vertical_flip
        if config.rotation:
            changes.append(transforms.RandomRotation(config.rotation, transforms.InterpolationMode.BILINEAR))
        if config.crop < 1:
            changes.append(transforms.RandomResizedCrop(config.image_size, (config.crop, 1), (1, 1)))
        if config.jitter:
            changes.append(transforms.ColorJitter(config.jitter, config.jitter))
        resize = transforms.Resize((config.image_size,) * 2)
        finish = [transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
        self.orders, self.loaders = {True: [], False: []}, {}
        for training, order in self.orders.items():
            steps = transforms.Compose([resize, *changes * training, *finish])
            folder = datasets.ImageFolder(trial["data"], steps, loader=load)
            self.loaders[training] = DataLoader(
                folder,
                config.batch_size,
                sampler=order,
                num_workers=workers,
                persistent_workers=workers > 0,
                pin_memory=DEVICE == "cuda",
            )

    def __call__(self, rows, training=False):
        self.orders[training][:] = map(int, rows)
        for images, labels in self.loaders[training]:
            yield images.to(DEVICE, non_blocking=True), labels.to(DEVICE, non_blocking=True)


def _build(trial, tuned):
    base = load_method(trial["method"])
    config = base.Config(**trial["params"])
    start = imagenet_weights(config.backbone) if trial["params"].get("weights") == "imagenet" else None

    class Plain(base):
        def add_optimizer(self, *networks, clip_norm=None):
            weights = [weight for net in networks for weight in net.parameters() if weight.requires_grad]
            return PlainOptimizer(weights, config, clip_norm, fused=tuned)

    torch.manual_seed(trial["seed"])
    with torch.device(DEVICE):
        method = Plain(config, Task(trial["classes"], trial["channels"], trial["positive"], start=start))
    return method.to(memory_format=torch.channels_last) if tuned else method


def train(trial, tuned, report=lambda row: None, loader_workers=0):
    """Train, and test the best epoch. Returns the test accuracy, the steps and the last epoch's seconds."""
    method = _build(trial, tuned)
    config, task, labels = method.config, method.task, np.array(trial["labels"])
    batches = (MemoryBatches if tuned else FileBatches)(trial, config, loader_workers)
    autocast = functools.partial(
        torch.autocast, DEVICE, torch.bfloat16, tuned and has_bf16(DEVICE), cache_enabled=False
    )
    rows = np.array(trial["train"])
    rows = rows[method.learns_from(config, task, labels[rows])]
    schedule, rng = Schedule.of(config, len(rows)), np.random.default_rng(trial["seed"])

    @torch.no_grad()
    def accuracy(part):
        method.eval()
        with autocast():
            outputs = torch.cat([method.score(method.encode(images)) for images, _ in batches(trial[part])])
        predicted = method.decide(config, task, outputs.float().cpu().numpy(), method.notes())[1]
        return float((predicted == labels[trial[part]]).mean())

    step, best, best_weights, seconds = 0, -1, None, 0
    while step < schedule.steps:
        began = time.perf_counter()
        method.train()
        steps, total = min(schedule.epoch_steps, schedule.steps - step), 0.0
        order = rows[draw_epoch(config, task, labels[rows], rng)][: steps * config.batch_size]
        for images, targets in batches(order, training=True):
            method.phase = method.phase_at(step, schedule.steps)
            with autocast():
                with torch.no_grad():
                    inputs = method.encode(images)
                loss = next(iter(method.step(inputs, targets).values())).detach()
            total += loss if tuned else loss.item()
            step += 1
        row = {"loss": float(total) / steps}
        if method.selects_epoch and schedule.ends_round(step):
            row["val_accuracy"] = accuracy("val")
            if row["val_accuracy"] > best:
                best, best_weights = row["val_accuracy"], copy.deepcopy(method.weights())
        report(row)
        seconds = time.perf_counter() - began

    if best_weights:
        method.load_weights(best_weights)
    method.eval()
    with torch.no_grad():
        method.finish(lambda: ((method.encode(images), targets) for images, targets in batches(rows)))
    result = {} if method.selects_epoch else {"val_accuracy": accuracy("val")}
    return result | {"test_accuracy": accuracy("test"), "steps": step, "epoch_seconds": seconds}
