"""The one pass over the image files: it fills the pixel store and gathers what the audit needs."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, fields
from itertools import compress

import numpy as np

from study.data.cache import Cache
from study.data.examine import Seen, examine_all
from study.data.manifest import Manifest
from study.data.pixels import Pixels, PixelWriter, find_pixels
from study.data.progress import counted
from study.data.signatures import LENGTH
from study.digest import digest
from study.sources import code_digest
from trainables.view import View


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
    return bool(faults) and any(isinstance(seen, Seen) for seen in examine_all(sources, len(faults), []))


def _decode_all(
    manifest: Manifest, views: list[View], cache: Cache, key: str
) -> tuple[Survey, dict[int, str], dict[View, Pixels]]:
    total, faults = len(manifest.entries), {}
    facts: list[tuple] = []
    signatures = np.empty((total, LENGTH), np.int8)
    with ExitStack() as stack:
        writers = [stack.enter_context(PixelWriter(cache, view.image_size)) for view in views]
        results = stack.enter_context(closing(examine_all(manifest.sources(), total, views)))
        for row, seen in enumerate(counted(results, total, f"Decoding {total:,} images")):
            if isinstance(seen, str):
                faults[row] = seen
                continue
            signatures[len(facts)] = seen.signature
            facts.append(seen.facts)
            for writer, pixels in zip(writers, seen.pixels, strict=True):
                writer.add(pixels)
        made = {view: writer.finish(_recipe(key, faults, view)) for view, writer in zip(views, writers, strict=True)}
    names = [field.name for field in fields(Survey) if field.name != "signature"]
    columns = {name: np.array([row[at] for row in facts]) for at, name in enumerate(names)}
    return Survey(**columns, signature=signatures[: len(facts)]), faults, made
