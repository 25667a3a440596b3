"""The pixel store: one memory-mapped array for each view of a dataset."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from study.base.atomic import draft_of
from study.base.hashing import digest
from study.store.cache import Cache, stamp

_HEADER = 128


@dataclass(frozen=True)
class Pixels:
    """`<key>.npy` in the cache holds (images, channels, size, size) uint8; `key` is its content's digest."""

    key: str
    channels: int


def find_pixels(cache: Cache, recipe: str) -> Pixels | None:
    """What `recipe` gave before, if its file is intact. A file that was touched since is hashed again."""
    if (entry := cache.read(recipe)) is None:
        return None
    pixels = Pixels(str(entry["key"]), int(entry["channels"]))
    if entry["stamp"] != stamp(cache.folder, [f"{pixels.key}.npy"]):
        try:
            if _digest(cache.folder / f"{pixels.key}.npy") != pixels.key:
                return None
        except Exception:  # NumPy meets a damaged header with errors of many types.
            return None
        _record(cache, recipe, pixels)
    return pixels


def select_pixels(cache: Cache, pixels: Pixels, kept: np.ndarray) -> Pixels:
    """The array's images where `kept` is true."""
    recipe = digest(pixels.key, kept)
    if found := find_pixels(cache, recipe):
        return found
    path = cache.folder / f"{pixels.key}.npy"
    shape = np.load(path, mmap_mode="r").shape
    with PixelWriter(cache, shape[-1]) as writer:
        for image, keep in zip(_stream(path, shape), kept, strict=True):
            if keep:
                writer.add(image)
        return writer.finish(recipe)


class PixelWriter(AbstractContextManager):
    """Streams images to disk, so that memory stays small. The first colour image widens all to three channels."""

    def __init__(self, cache: Cache, size: int) -> None:
        self._cache = cache
        self._size = size
        self._drafts = ExitStack()
        self._begin(channels=1)

    def add(self, image: np.ndarray) -> None:
        if len(image) > self._channels:
            self._file.close()
            narrow, shape = self._path, self._shape
            self._begin(channels=len(image))
            for earlier in _stream(narrow, shape):
                self.add(earlier)
            narrow.unlink()
        self._file.write(image.tobytes() * (self._channels // len(image)))
        self._count += 1

    def finish(self, recipe: str) -> Pixels:
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(self._file, {"descr": "|u1", "fortran_order": False, "shape": self._shape})
        self._file.close()
        pixels = Pixels(_digest(self._path), self._channels)
        self._path.replace(self._cache.folder / f"{pixels.key}.npy")
        _record(self._cache, recipe, pixels)
        return pixels

    def __exit__(self, *_: object) -> None:
        self._drafts.close()

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._count, self._channels, self._size, self._size

    def _begin(self, channels: int) -> None:
        self._channels = channels
        self._count = 0
        self._path = self._drafts.enter_context(draft_of(self._cache.folder / "pixels.npy"))
        self._file = self._drafts.enter_context(self._path.open("wb"))
        self._file.write(bytes(_HEADER))


def _record(cache: Cache, recipe: str, pixels: Pixels) -> None:
    values = {**vars(pixels), "stamp": stamp(cache.folder, [f"{pixels.key}.npy"])}
    cache.write(recipe, {name: np.array(value) for name, value in values.items()})


def _stream(path: Path, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        file.seek(_HEADER)
        for _ in range(shape[0]):
            yield np.frombuffer(file.read(int(np.prod(shape[1:]))), np.uint8).reshape(shape[1:])


def _digest(path: Path) -> str:
    """Equal to `digest(np.load(path))`, without holding the array."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        hasher = hashlib.sha256(f"{dtype}{shape}{'F' * by_column}".encode())
        return hashlib.file_digest(file, lambda: hasher).hexdigest()[: len(digest())]
