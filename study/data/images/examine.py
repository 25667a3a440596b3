"""Everything that is read from one image file. Worker processes import this module, so it stays light."""

import functools
import hashlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from study.base.hashing import digest, file_digest
from study.data.images.decode import Source, decode
from study.data.images.parallel import map_images
from study.data.images.preprocess import grey, render
from study.data.images.raster import ImageError, Raster, is_flat
from study.data.images.signatures import LENGTH, signature, thumbnail
from study.store.cache import file_stamp
from trainables.view import View

_PLAIN_SIDE = 48


class Properties(NamedTuple):
    """`content` is a hash of the pixels, whatever the format. The last four are its `DicomIds`."""

    content: bytes
    width: int
    height: int
    format: str
    colour: bool
    blank: bool
    patient: str
    issuer: str
    study_uid: str
    series_uid: str


class Examined(NamedTuple):
    """`pixels` and `blank` have an item per view."""

    key: bytes
    properties: Properties
    signature: np.ndarray
    pixels: list[np.ndarray]
    blank: list[bool]


def key_of(source: Source) -> bytes:
    """A hash of all that is decoded: the file's bytes or the array, and the box."""
    if isinstance(source.data, np.ndarray):
        return digest(source.data, source.box).encode()
    try:
        return digest(file_digest(Path(source.data)), source.box).encode()
    except OSError as error:
        raise ImageError(f"it is unreadable ({error.strerror})") from error


def examine(source: Source, views: list[View]) -> Examined:
    before = _stamp(source)
    raster = decode(source)
    key = key_of(source)
    if _stamp(source) != before:  # The pixels would be kept under the key of other bytes.
        raise ImageError("it changed while it was being read")
    values = np.ascontiguousarray(raster.values)
    shown = grey(raster.show())
    small = thumbnail(shown)
    # The thumbnail adds what the values lack: the file's own window and polarity.
    hasher = hashlib.sha256(f"{values.shape}".encode() + small.tobytes())
    hasher.update(values.data)
    properties = Properties(
        content=hasher.hexdigest()[:24].encode(),
        width=values.shape[1],
        height=values.shape[0],
        format=raster.format,
        colour=values.ndim == 3,
        blank=is_flat(small),
        **raster.ids._asdict(),
    )
    rendered = render(raster, views)
    blank = [
        (properties.blank and view.window == "auto") or _is_blank(raster, view, pixels)
        for view, pixels in zip(views, rendered, strict=True)
    ]
    return Examined(key, properties, signature(shown), rendered, blank)


def examine_all(sources: Iterator[Source], total: int, views: list[View]) -> Generator[Examined | str, None, None]:
    """What each image holds, or why it cannot be used."""
    result_bytes = LENGTH + sum(view.image_size**2 for view in views)
    return map_images(functools.partial(examine, views=views), sources, total, result_bytes)


def _stamp(source: Source) -> str:
    return "" if isinstance(source.data, np.ndarray) else file_stamp(str(source.data))


def _is_blank(raster: Raster, view: View, pixels: np.ndarray) -> bool:
    if all(map(is_flat, pixels)):
        return True
    if view.resize != "pad" and view.filter == "none":
        return False
    # Padding and the filter both put a dark edge on an image that is otherwise flat.
    plain = replace(view, filter="none", lung_extraction=False, image_size=_PLAIN_SIDE)
    if view.resize == "pad":
        plain = replace(plain, resize="stretch")
    return all(map(is_flat, render(raster, [plain])[0]))
