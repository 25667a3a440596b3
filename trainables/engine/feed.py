"""Turns cases into a method's inputs, on the device. Nothing else in training touches pixels."""

import functools
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from trainables.config import Training
from trainables.engine.augmentation import augment, augments
from trainables.engine.cases import CasePixels
from trainables.engine.runtime import Runtime, full_float32
from trainables.method import Method

_MOST_SHARED = 4
_BATCHES_PER_PART = 8
_shared: dict[Hashable, Tensor] = {}

FeatureCache = Callable[[str, Sequence[Callable[[], np.ndarray]]], list[np.ndarray]]
"""Takes a name and one function per part of the features, and returns the parts. It may have them stored."""


def no_cache(name: str, parts: Sequence[Callable[[], np.ndarray]]) -> list[np.ndarray]:
    return [compute() for compute in parts]


def _share(key: Hashable, make: Callable[[], Tensor]) -> Tensor:
    """Keeps the last few large tensors for this process's next fits."""
    if key not in _shared:
        while len(_shared) >= _MOST_SHARED:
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
    """Every method here takes a tensor of case indices on the device.

    If the method has a frozen encoder, the features of all cases are computed once and used wherever there is no
    augmentation.
    """

    def __init__(self, data: CasePixels, method: Method, runtime: Runtime, cache: FeatureCache) -> None:
        self._method = method
        self._runtime = runtime
        with warnings.catch_warnings(action="ignore"):  # The store is mapped read-only, and only read.
            self._pixels = torch.from_numpy(data.pixels)
        if runtime.device == "cuda" and data.pixels.nbytes < torch.cuda.mem_get_info()[1] / 8:
            self._pixels = _share(data.key, self._pixels.cuda)
        self._rows = torch.tensor(data.rows, device=self._pixels.device)
        config = method.config
        self._augmentation = config if isinstance(config, Training) and augments(config) else None
        self._features: Tensor | None = None
        if (encoder := method.encoder_key()) is not None:
            name = repr((data.key, encoder, runtime))
            self._features = _share(name, lambda: self._encode_all(name, cache))

    def take(self, cases: Tensor) -> Tensor:
        """The pixels or stored features of a training batch, for `prepare`."""
        if self._features is not None and self._augmentation is None:
            return self._features[cases]
        return self._take_pixels(cases)

    def prepare(self, taken: Tensor) -> Tensor:
        """Augment and encode a training batch. Unlike `take`, this can always be part of a CUDA graph."""
        if self._features is not None and self._augmentation is None:
            return taken
        images = as_images(taken, self._runtime, self._augmentation)
        with torch.no_grad(), self._runtime.autocast():
            return self._method.encode(images)

    def images(self, cases: Tensor) -> Tensor:
        return as_images(self._take_pixels(cases), self._runtime)

    def unaugmented(self, cases: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Inputs for scoring, in batches, each with its cases."""
        for batch in cases.split(scoring_batch(self._pixels.shape[-1], self._runtime.device)):
            if self._features is None:
                yield self._method.encode(self.images(batch)), batch
            else:
                yield self._features[batch], batch

    def _take_pixels(self, cases: Tensor) -> Tensor:
        rows = self._rows.index_select(0, cases.to(self._rows.device))
        return self._pixels.index_select(0, rows).to(self._runtime.device)

    def _encode_all(self, name: str, cache: FeatureCache) -> Tensor:
        self._method.eval()
        device = self._runtime.device
        size = _BATCHES_PER_PART * scoring_batch(self._pixels.shape[-1], device)
        parts = torch.arange(len(self._rows), device=device).split(size)
        features = cache(name, [functools.partial(self._encode, cases) for cases in parts])
        return torch.from_numpy(np.concatenate(features)).to(device)

    @torch.no_grad()
    def _encode(self, cases: Tensor) -> np.ndarray:
        with full_float32():
            return torch.cat([features for features, _ in self.unaugmented(cases)]).cpu().numpy()
