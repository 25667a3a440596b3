"""What decoding gave for each image, kept under a hash of the image's bytes, so that none is decoded twice."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

import numpy as np

from study.base.hashing import digest
from study.base.progress import tracked
from study.base.source_code import code_digest
from study.data.images.decode import Source
from study.data.images.examine import Examined, Properties, examine_all, key_of
from study.data.images.parallel import map_images
from study.data.readers.image_list import ImageList
from study.data.readers.names import on_disk
from study.store.cache import Cache, file_stamp
from study.store.shards import KEY, Shards
from trainables.view import View


class DecodedImages:
    """Images are found by `key_of`. The shards are named after the code that fills them, so none is ever stale."""

    def __init__(self, cache: Cache, views: list[View]) -> None:
        def shards(*name: object) -> Shards:
            return Shards(cache, digest(code_digest(__name__), *name))

        # By a file's stamp, so that only new and touched files are hashed.
        self._keys = shards("keys")
        self._properties = shards("properties")
        self._signatures = shards("signatures")
        self._pixels = {view: shards(asdict(view)) for view in views}
        self._results = [self._properties, self._signatures, *self._pixels.values()]

    def complete(self, listed: ImageList) -> tuple[np.ndarray, dict[int, str]]:
        """Decode what the shards lack. Gives the keys of the readable images; and, by row, why the others are not."""
        stamps = np.fromiter(_stamps(listed), KEY)
        keys = np.zeros(len(stamps), KEY)
        known = self._keys.holds(stamps)
        keys[known] = np.fromiter(self._keys.read(stamps[known]), KEY)
        if not self._properties.is_empty():  # Otherwise all must be decoded, and one reading of each file will do.
            self._recognise(listed, np.flatnonzero(~known), stamps, keys)
        faults = self._decode(listed, stamps, keys)
        return np.delete(keys, list(faults)), faults

    def properties(self, keys: np.ndarray) -> Iterator[Properties]:
        for content, *others in map(json.loads, self._properties.read(keys)):
            yield Properties(content.encode(), *others)

    def signatures(self, keys: np.ndarray) -> Iterator[bytes]:
        return self._signatures.read(keys)

    def pixels(self, keys: np.ndarray, view: View) -> Iterator[tuple[np.ndarray, bool]]:
        """Each image in a view, and whether it is blank there."""
        for record in self._pixels[view].read(keys):
            yield np.frombuffer(record, np.uint8, offset=1).reshape(-1, view.image_size, view.image_size), record[0] > 0

    def drop_damaged(self) -> None:
        for shards in (self._keys, *self._results):
            shards.drop_damaged()

    def _recognise(self, listed: ImageList, rows: np.ndarray, stamps: np.ndarray, keys: np.ndarray) -> None:
        """Fills in `keys` at `rows`, wherever the file can be read."""
        with self._keys, closing(map_images(key_of, sources_at(listed, rows), len(rows), KEY.itemsize)) as found:
            for row, key in zip(rows, tracked(found, len(rows), f"Reading {len(rows):,} images"), strict=True):
                if isinstance(key, bytes):
                    keys[row] = key
                    self._keys.add(stamps[row], key)

    def _decode(self, listed: ImageList, stamps: np.ndarray, keys: np.ndarray) -> dict[int, str]:
        lacking = {shards: ~shards.holds(keys) for shards in self._results}
        rows = np.flatnonzero(np.any(list(lacking.values()), axis=0))
        views = [view for view, shards in self._pixels.items() if lacking[shards].any()]
        wanted = [self._properties, self._signatures, *(self._pixels[view] for view in views)]
        faults: dict[int, str] = {}
        with ExitStack() as stack:
            for shards in (self._keys, *wanted):
                stack.enter_context(shards)
            results = stack.enter_context(closing(examine_all(sources_at(listed, rows), len(rows), views)))
            for row, seen in zip(rows, tracked(results, len(rows), f"Decoding {len(rows):,} images"), strict=True):
                if isinstance(seen, str):
                    faults[int(row)] = seen
                    continue
                if keys[row] != seen.key:
                    keys[row] = seen.key
                    self._keys.add(stamps[row], seen.key)
                for shards, record in zip(wanted, _records(seen), strict=True):
                    if lacking[shards][row]:
                        shards.add(seen.key, record)
        return faults


def sources_at(listed: ImageList, rows: np.ndarray | list[int]) -> Iterator[Source]:
    return replace(listed, entries=[listed.entries[row] for row in rows]).sources()


def _stamps(listed: ImageList) -> Iterator[str]:
    """For each row, a hash that changes when its pixels may have."""
    root = listed.root.absolute()
    if listed.unpack:
        archive = file_stamp(str(root))
        return (digest([archive, row.image]) for row in listed.entries)
    return (digest([file_stamp(f"{root}/{on_disk(root, row.image)}"), row.box]) for row in listed.entries)


def _records(examined: Examined) -> Iterator[bytes]:
    content, *others = examined.properties
    yield json.dumps([content.decode(), *others]).encode()
    yield examined.signature.tobytes()
    for pixels, is_blank in zip(examined.pixels, examined.blank, strict=True):
        yield bytes([is_blank]) + pixels.tobytes()
