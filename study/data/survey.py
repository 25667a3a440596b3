"""The one pass over the image files: it fills the pixel store and gathers what the audit needs."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import compress

import numpy as np

from study.base.hashing import digest
from study.base.progress import tracked
from study.base.source_code import code_digest
from study.data.images.examine import Examined, Properties, examine_all
from study.data.images.pixels import Pixels, PixelWriter, find_pixels
from study.data.images.signatures import LENGTH
from study.data.readers.image_list import ImageList
from study.store.cache import Cache
from trainables.view import View


@dataclass(frozen=True)
class Survey:
    """Each array has a row per image: the fields of `Properties`, and the signature."""

    content: np.ndarray
    width: np.ndarray
    height: np.ndarray
    format: np.ndarray
    colour: np.ndarray
    blank: np.ndarray
    patient: np.ndarray
    issuer: np.ndarray
    study_uid: np.ndarray
    series_uid: np.ndarray
    signature: np.ndarray

    def select(self, kept: np.ndarray) -> "Survey":
        return Survey(**{name: column[kept] for name, column in vars(self).items()})


def survey_images(
    listed: ImageList, views: Iterable[View], cache: Cache
) -> tuple[Survey, dict[int, str], dict[View, Pixels]]:
    """The survey and the pixels of the images that can be read; and, by row, why each of the others cannot."""
    key = digest(listed.stamp(), code_digest(__name__))
    views = list(dict.fromkeys(views))
    found: dict[View, Pixels | None] = {}
    if entry := cache.read(key):
        faults = dict(zip(entry.pop("faulty").tolist(), entry.pop("causes").tolist(), strict=True))
        if not _recovered(listed, faults):
            found = {view: find_pixels(cache, _recipe(key, faults, view)) for view in views}
            if all(found.values()):
                return Survey(**entry), faults, {view: pixels for view, pixels in found.items() if pixels}
    ready = {view: pixels for view, pixels in found.items() if pixels}
    survey, now_faulty, made = _decode_all(listed, [view for view in views if view not in ready], cache, key)
    causes = {"faulty": np.array(list(now_faulty), int), "causes": np.array(list(now_faulty.values()), str)}
    cache.write(key, vars(survey) | causes)
    if ready and now_faulty.keys() != faults.keys():  # The older arrays have other rows.
        return survey_images(listed, views, cache)
    return survey, now_faulty, ready | made


def _recipe(key: str, faults: dict[int, str], view: View) -> str:
    return digest(key, list(faults), asdict(view))


def _recovered(listed: ImageList, faults: dict[int, str]) -> bool:
    """A read may have failed for a passing reason, such as a network drive's."""
    sources = compress(listed.sources(), (row in faults for row in range(len(listed.entries))))
    return bool(faults) and any(isinstance(seen, Examined) for seen in examine_all(sources, len(faults), []))


def _decode_all(
    listed: ImageList, views: list[View], cache: Cache, key: str
) -> tuple[Survey, dict[int, str], dict[View, Pixels]]:
    total = len(listed.entries)
    faults: dict[int, str] = {}
    readable: list[Properties] = []
    signatures = np.empty((total, LENGTH), np.int8)
    with ExitStack() as stack:
        writers = [stack.enter_context(PixelWriter(cache, view.image_size)) for view in views]
        results = stack.enter_context(closing(examine_all(listed.sources(), total, views)))
        for row, seen in enumerate(tracked(results, total, f"Decoding {total:,} images")):
            if isinstance(seen, str):
                faults[row] = seen
                continue
            signatures[len(readable)] = seen.signature
            readable.append(seen.properties)
            for writer, pixels in zip(writers, seen.pixels, strict=True):
                writer.add(pixels)
        made = {view: writer.finish(_recipe(key, faults, view)) for view, writer in zip(views, writers, strict=True)}
    columns = {name: np.array([getattr(image, name) for image in readable]) for name in Properties._fields}
    return Survey(**columns, signature=signatures[: len(readable)]), faults, made
