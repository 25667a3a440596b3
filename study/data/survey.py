"""The one pass over the image files: it fills the pixel store and gathers what the audit needs."""

import hashlib
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, fields
from itertools import compress, islice

import numpy as np

from study.data.cache import Cache
from study.data.decode import Source, decode
from study.data.manifest import Manifest
from study.data.pixels import Pixels, PixelWriter, find_pixels
from study.data.preprocess import grey, render
from study.data.progress import counted
from study.data.raster import ImageError
from study.data.signatures import LENGTH, signatures, thumbnail
from study.digest import digest
from study.sources import code_digest
from trainables.view import View

_CHUNK = 16
_MOST_THREADS = 32
_BLANK_LEVELS = 2


@dataclass(frozen=True)
class Survey:
    """Each array has a row an image. `content` hashes the pixels, whatever the format; `patient` is DICOM's."""

    content: np.ndarray
    width: np.ndarray
    height: np.ndarray
    format: np.ndarray
    colour: np.ndarray
    blank: np.ndarray
    patient: np.ndarray
    signature: np.ndarray

    def select(self, kept: np.ndarray) -> "Survey":
        return Survey(**{name: column[kept] for name, column in vars(self).items()})


@dataclass(frozen=True)
class _Seen:
    """One image: a row of `Survey` but for the signature, and its pixels in each view."""

    facts: tuple
    thumbnail: np.ndarray
    pixels: list[np.ndarray]


def survey_images(
    manifest: Manifest, views: Iterable[View], cache: Cache
) -> tuple[Survey, dict[int, str], dict[View, Pixels]]:
    """The survey and the pixels of the images that can be read; and, by row, why each of the others cannot."""
    key, views = digest(manifest.stamp(), code_digest(__name__)), list(dict.fromkeys(views))
    found: dict[View, Pixels | None] = {}
    if note := cache.read(key):
        faults = dict(zip(note.pop("faulty").tolist(), note.pop("causes").tolist(), strict=True))
        if not _recovered(manifest, faults):
            found = {view: find_pixels(cache, _recipe(key, faults, view)) for view in views}
            if all(found.values()):
                return Survey(**note), faults, {view: pixels for view, pixels in found.items() if pixels}
    ready = {view: pixels for view, pixels in found.items() if pixels}
    survey, now_faulty, made = _decode_all(manifest, [view for view in views if view not in ready], cache, key)
    causes = {"faulty": np.array(list(now_faulty), int), "causes": np.array(list(now_faulty.values()), str)}
    cache.write(key, vars(survey) | causes)
    if ready and now_faulty.keys() != faults.keys():  # The older arrays have other rows.
        return survey_images(manifest, views, cache)
    return survey, now_faulty, ready | made


def _recipe(key: str, faults: dict[int, str], view: View) -> str:
    return digest(key, list(faults), asdict(view))


def _recovered(manifest: Manifest, faults: dict[int, str]) -> bool:
    """A read may have failed for a passing reason, such as a network drive's."""
    sources = compress(manifest.sources(), (row in faults for row in range(len(manifest.entries))))
    with warnings.catch_warnings(action="ignore"):
        return bool(faults) and any(isinstance(_look(source, []), _Seen) for source in sources)


def _decode_all(
    manifest: Manifest, views: list[View], cache: Cache, key: str
) -> tuple[Survey, dict[int, str], dict[View, Pixels]]:
    total, facts, faults = len(manifest.entries), [], {}
    signature = np.empty((total, LENGTH), np.int8)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))  # Decoders remark on harmless oddities.
        writers = [stack.enter_context(PixelWriter(cache, view.image_size)) for view in views]
        chunks = stack.enter_context(closing(_in_threads(manifest.sources(), views)))
        for chunk in counted(chunks, -(-total // _CHUNK), f"Decoding {total:,} images"):
            start = len(facts)
            for seen in chunk:
                if isinstance(seen, str):
                    faults[len(facts) + len(faults)] = seen
                    continue
                facts.append(seen.facts)
                for writer, pixels in zip(writers, seen.pixels, strict=True):
                    writer.add(pixels)
            if thumbnails := [seen.thumbnail for seen in chunk if isinstance(seen, _Seen)]:
                signature[start : len(facts)] = signatures(np.stack(thumbnails))
        made = {view: writer.finish(_recipe(key, faults, view)) for view, writer in zip(views, writers, strict=True)}
    columns = (np.array([row[at] for row in facts]) for at in range(len(fields(Survey)) - 1))
    return Survey(*columns, signature[: len(facts)]), faults, made


def _in_threads(sources: Iterator[Source], views: list[View]) -> Generator[list[_Seen | str], None, None]:
    """In order, with a few chunks in flight. The decoders release the interpreter's lock."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[list[_Seen | str]]] = deque()
    try:
        while chunk := list(islice(sources, _CHUNK)):
            waiting.append(pool.submit(lambda chunk: [_look(source, views) for source in chunk], chunk))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
    finally:
        pool.shutdown(cancel_futures=True)


def _look(source: Source, views: list[View]) -> _Seen | str:
    try:
        raster = decode(source)
    except ImageError as error:
        return str(error)
    values, small = np.ascontiguousarray(raster.values), thumbnail(grey(raster.show()))
    # The thumbnail adds what the values lack: the file's own window and polarity.
    hasher = hashlib.sha256(f"{values.shape}".encode() + small.tobytes())
    hasher.update(values.data)
    height, width = values.shape[:2]
    blank = small.max() - small.min() < _BLANK_LEVELS
    facts = (hasher.hexdigest()[:24].encode(), width, height, raster.format, values.ndim == 3, blank, raster.patient)
    return _Seen(facts, small, render(raster, views))
