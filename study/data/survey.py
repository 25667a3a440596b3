"""A dataset's pixels, and what the audit needs of its images. Both are put together from the decoded images."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from study.base.atomic import replacing
from study.base.hashing import digest
from study.base.progress import progress_bar, tracked
from study.base.source_code import code_digest
from study.data.decoded import DecodedImages, sources_at
from study.data.images.examine import Properties, examine_all
from study.data.images.pixels import Pixels, PixelWriter, find_pixels
from study.data.images.raster import NO_IMAGE
from study.data.images.signatures import LENGTH
from study.data.readers.image_list import ImageList
from study.store.cache import Cache, stamp
from study.store.shards import DamagedShardError
from trainables.view import View


@dataclass(frozen=True)
class Survey:
    """Each array has a row per image: the fields of `Properties`, and the signature, which is read-only.

    `blank` is true of an image that is flat in any of the views or, if there is no view, in its file.
    """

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


Surveyed = tuple[Survey, dict[int, str], dict[View, Pixels]]


def survey_images(listed: ImageList, views: Iterable[View], cache: Cache) -> Surveyed:
    """The survey and the pixels of the images that can be read; and, by row, why each of the others cannot."""
    key = digest(listed.stamp(), code_digest(__name__))
    views = list(dict.fromkeys(views))
    if found := _find(listed, views, cache, key):
        return found
    with _alone(cache, key):
        decoded = DecodedImages(cache, views)
        try:
            return _make(listed, views, cache, key, decoded)
        except DamagedShardError:
            decoded.drop_damaged()
            return _make(listed, views, cache, key, decoded)


def _find(listed: ImageList, views: list[View], cache: Cache, key: str) -> Surveyed | None:
    """What an earlier load of these very files left, if all of it is intact. No shard is opened."""
    if (entry := cache.read(key)) is None:
        return None
    contents = str(entry["contents"])
    faults = dict(zip(entry["faulty"].tolist(), entry["causes"].tolist(), strict=True))
    survey = _find_survey(cache, contents)
    stored = {view: found for view in views if (found := _find_view(cache, contents, view))}
    if survey is None or len(stored) < len(views) or _recovered(listed, faults):
        return None
    return _surveyed(survey, faults, stored)


def _make(listed: ImageList, views: list[View], cache: Cache, key: str, decoded: DecodedImages) -> Surveyed:
    keys, faults = decoded.complete(listed)
    # Files that were only touched or moved have the same contents, and so their arrays are there already.
    contents = digest(keys, code_digest(__name__))
    survey = _find_survey(cache, contents) or _write_survey(cache, contents, decoded, keys)
    stored = {
        view: _find_view(cache, contents, view) or _write_view(cache, contents, view, decoded, keys) for view in views
    }
    causes = {"faulty": np.array(list(faults), int), "causes": np.array(list(faults.values()), str)}
    cache.write(key, {"contents": np.array(contents), **causes})
    return _surveyed(survey, faults, stored)


def _surveyed(survey: Survey, faults: dict[int, str], stored: dict[View, tuple[Pixels, np.ndarray]]) -> Surveyed:
    if stored:
        survey = replace(survey, blank=np.any([blank for _, blank in stored.values()], axis=0))
    return survey, faults, {view: pixels for view, (pixels, _) in stored.items()}


def _recovered(listed: ImageList, faults: dict[int, str]) -> bool:
    """A read may have failed for a passing reason, such as a network drive's. Holding no image is not one."""
    rows = [row for row, cause in faults.items() if cause != NO_IMAGE]
    if not rows:
        return False
    with closing(examine_all(sources_at(listed, rows), len(rows), [])) as results:
        return any(not isinstance(seen, str) or seen == NO_IMAGE for seen in results)


@contextmanager
def _alone(cache: Cache, key: str) -> Iterator[None]:
    """Of several runs on the same files, one decodes, and the others then find its shards."""
    from filelock import FileLock, Timeout

    lock = FileLock(cache.entries / f"{key}.lock")
    with progress_bar("Waiting for another run that decodes these images", None) as advance:
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=1)
            advance(0)
    try:
        yield
    finally:
        lock.release()


def _find_survey(cache: Cache, contents: str) -> Survey | None:
    columns, path = cache.read(contents), _signature_file(cache, contents)
    if columns is None or columns.pop("stamp") != stamp(path.parent, [path.name]):
        return None
    return Survey(**columns, signature=_mapped(path))


def _write_survey(cache: Cache, contents: str, decoded: DecodedImages, keys: np.ndarray) -> Survey:
    images = list(decoded.properties(keys))
    columns = {name: np.array([getattr(image, name) for image in images]) for name in Properties._fields}
    path = _signature_file(cache, contents)
    with replacing(path) as draft, draft.open("wb") as file:
        header = {"descr": "|i1", "fortran_order": False, "shape": (len(keys), LENGTH)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(decoded.signatures(keys))
    cache.write(contents, {**columns, "stamp": np.array(stamp(path.parent, [path.name]))})
    return Survey(**columns, signature=_mapped(path))


def _signature_file(cache: Cache, contents: str) -> Path:
    return cache.entries / f"{contents}.npy"


def _mapped(path: Path) -> np.ndarray:
    """The signatures of a large dataset take a gigabyte, and a warm load needs none of them."""
    return np.asarray(np.load(path, mmap_mode="r"))


def _find_view(cache: Cache, contents: str, view: View) -> tuple[Pixels, np.ndarray] | None:
    """A view's pixels, and which images are blank in it."""
    recipe = digest(contents, asdict(view))
    pixels, entry = find_pixels(cache, recipe), cache.read(digest(recipe))
    return (pixels, entry["blank"]) if pixels and entry else None


def _write_view(
    cache: Cache, contents: str, view: View, decoded: DecodedImages, keys: np.ndarray
) -> tuple[Pixels, np.ndarray]:
    recipe = digest(contents, asdict(view))
    blank = np.zeros(len(keys), bool)
    with PixelWriter(cache, view.image_size) as writer:
        images = tracked(decoded.pixels(keys, view), len(keys), f"Storing {len(keys):,} images")
        for row, (image, is_blank) in enumerate(images):
            writer.add(image)
            blank[row] = is_blank
        cache.write(digest(recipe), {"blank": blank})
        return writer.finish(recipe), blank
