"""Decodes each image once, into one memory-mapped array for each view."""

import json
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from study.atomic import replacing, write_text
from study.data.decode import read_raster
from study.data.preprocess import render
from study.digest import digest
from study.sources import code_digest
from trainables.view import View


@dataclass(frozen=True)
class Pixels:
    """`<key>.npy` in the cache holds (images, channels, size, size) uint8; `key` is its content's digest."""

    key: str
    channels: int


def decode_views(paths: Sequence[Path], views: Iterable[View], cache: Path) -> dict[View, Pixels]:
    files = digest([(str(p), (s := p.stat()).st_size, s.st_ctime_ns) for p in paths], code_digest(__name__))
    notes = {view: cache / f"{digest(files, asdict(view))}.json" for view in views}
    if missing := [view for view, note in notes.items() if not note.exists()]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            decoded = list(pool.map(lambda path: _decode(path, missing), paths))
        for view, images in zip(missing, zip(*decoded, strict=True), strict=True):
            array = np.stack(np.broadcast_arrays(*images))
            pixels = Pixels(digest(array), array.shape[1])
            with replacing(cache / f"{pixels.key}.npy") as path, path.open("wb") as file:
                np.save(file, array)
            write_text(notes[view], json.dumps(asdict(pixels)))
    return {view: Pixels(**json.loads(note.read_bytes())) for view, note in notes.items()}


def _decode(path: Path, views: list[View]) -> list[np.ndarray]:
    return render(read_raster(path), views)
