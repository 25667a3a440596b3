"""Everything that is read from one image file. Worker processes import this module, so it stays light."""

import functools
import hashlib
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from study.data.images.decode import Source, decode
from study.data.images.parallel import map_images
from study.data.images.preprocess import grey, render
from study.data.images.signatures import signature, thumbnail
from trainables.view import View

_BLANK_LEVELS = 2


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
    """`pixels` has an array per view."""

    properties: Properties
    signature: np.ndarray
    pixels: list[np.ndarray]


def examine(source: Source, views: list[View]) -> Examined:
    raster = decode(source)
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
        blank=bool(np.ptp(small) < _BLANK_LEVELS),
        **raster.ids._asdict(),
    )
    return Examined(properties, signature(shown), render(raster, views))


def examine_all(sources: Iterator[Source], total: int, views: list[View]) -> Generator[Examined | str, None, None]:
    """What each image holds, or why it cannot be used."""
    result_bytes = sum(view.image_size**2 for view in views)
    return map_images(functools.partial(examine, views=views), sources, total, result_bytes)
