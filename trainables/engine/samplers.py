"""Which images make up each batch of an epoch."""

import math

import numpy as np

from trainables.config import Training
from trainables.method import Task


def batches_per_epoch(images: int, batch_size: int) -> int:
    """A last batch of one image is dropped: batch norm cannot take it."""
    return images // batch_size + (images % batch_size > 1)


def check_sampler(config: Training, task: Task) -> None:
    if config.sampler != "natural" and task.multilabel:
        raise ValueError(f"sampler {config.sampler} needs one label per image, and this data is multi-label")
    if config.sampler == "fixed_fraction" and task.positive is None:
        raise ValueError("sampler fixed_fraction needs a target class: name it in data.positive")


def draw_epoch(config: Training, task: Task, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions in `labels`, in training order; each `batch_size` in a row are a batch."""
    count = len(labels)
    match config.sampler:
        case "natural":
            return rng.permutation(count)
        case "equal_weight":
            weights = 1 / np.bincount(labels)[labels]
            return rng.choice(count, count, p=weights / weights.sum())
        case "fixed_fraction":
            size = config.batch_size
            batches = batches_per_epoch(count, size)
            share = max(math.floor(round(config.sampler_fraction * size, 9)), 1)
            is_target = labels == task.positive
            targets = _cycle(np.flatnonzero(is_target), batches * share, rng)
            others = _cycle(np.flatnonzero(~is_target), batches * (size - share), rng)
            return np.hstack([targets.reshape(batches, -1), others.reshape(batches, -1)]).ravel()


def _cycle(pool: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` draws, using every member of `pool` before any comes again."""
    return np.concatenate([rng.permutation(pool) for _ in range(math.ceil(count / len(pool)))])[:count]
