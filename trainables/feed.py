"""Turns rows of a pixel store into a method's inputs, on the device."""

import functools
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from trainables.augmentation import augment, augments
from trainables.config import Training
from trainables.method import Method
from trainables.runtime import Runtime

_KEPT = 4
_BATCHES_A_PART = 8
_shared: dict[Hashable, Tensor] = {}

Pool = Callable[[str, Sequence[Callable[[], np.ndarray]]], list[np.ndarray]]
"""Gives each maker's result. Processes that ask under one name may divide the makers among themselves."""


def alone(name: str, makers: Sequence[Callable[[], np.ndarray]]) -> list[np.ndarray]:
    return [make() for make in makers]


def _share(key: Hashable, make: Callable[[], Tensor]) -> Tensor:
    """Keeps the last few large tensors for this process's next fits."""
    if key not in _shared:
        while len(_shared) >= _KEPT:
            del _shared[next(iter(_shared))]
        _shared[key] = make()
        if _shared[key].is_cuda:
            torch.cuda.current_stream().synchronize()  # Fits on other streams will read it.
    return _shared[key]


def as_images(pixels: Tensor, runtime: Runtime, training: Training | None = None) -> Tensor:
    """uint8 pixels as images in [-1, 1], augmented if `training` is given."""
    images = pixels / 255
    if training is not None:
        images = augment(images, training)
    return (images * 2 - 1).contiguous(memory_format=runtime.memory_format)


def scoring_batch(image_size: int, device: str) -> int:
    """Enough images to fill a GPU; few enough to stay in a CPU's cache."""
    return int(np.clip((64 if device == "cuda" else 4) * (224 / image_size) ** 2, 2, 256))


class Feed:
    """`pixels` is (images, channels, size, size) uint8, and `pixels_key` names its content."""

    def __init__(self, pixels: np.ndarray, pixels_key: Hashable, method: Method, runtime: Runtime, pool: Pool) -> None:
        self._method, self._runtime = method, runtime
        with warnings.catch_warnings(action="ignore"):  # The store is mapped read-only, and only read.
            self._pixels = torch.from_numpy(pixels)
        if runtime.device == "cuda" and pixels.nbytes < torch.cuda.mem_get_info()[1] / 8:
            self._pixels = _share(pixels_key, self._pixels.cuda)
        config = method.config
        self._training = config if isinstance(config, Training) and augments(config) else None
        self._features: Tensor | None = None
        if (encoder := method.encoder_key()) is not None:
            name = repr((pixels_key, encoder, runtime))
            self._features = _share(name, lambda: self._encode_all(name, pool))

    def take(self, rows: Tensor) -> Tensor:
        """The raw material of a training batch, for `prepare`."""
        if self._features is not None and self._training is None:
            return self._features[rows]
        return self._take_pixels(rows)

    def prepare(self, taken: Tensor) -> Tensor:
        if self._features is not None and self._training is None:
            return taken
        images = as_images(taken, self._runtime, self._training)
        with torch.no_grad(), self._runtime.autocast():
            return self._method.encode(images)

    def images(self, rows: Tensor) -> Tensor:
        return as_images(self._take_pixels(rows), self._runtime)

    def plain(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Unaugmented inputs in batches, each with its rows."""
        for batch in rows.split(scoring_batch(self._pixels.shape[-1], self._runtime.device)):
            if self._features is None:
                yield self._method.encode(self.images(batch)), batch
            else:
                yield self._features[batch], batch

    def _take_pixels(self, rows: Tensor) -> Tensor:
        return self._pixels.index_select(0, rows.to(self._pixels.device)).to(self._runtime.device)

    def _encode_all(self, name: str, pool: Pool) -> Tensor:
        self._method.eval()
        device = self._runtime.device
        size = _BATCHES_A_PART * scoring_batch(self._pixels.shape[-1], device)
        parts = torch.arange(len(self._pixels), device=device).split(size)
        features = pool(name, [functools.partial(self._encode, rows) for rows in parts])
        return torch.from_numpy(np.concatenate(features)).to(device)

    @torch.no_grad()
    def _encode(self, rows: Tensor) -> np.ndarray:
        return torch.cat([features for features, _ in self.plain(rows)]).cpu().numpy()
