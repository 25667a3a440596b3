"""The files under a folder, sorted into images and the rest."""

import os
import re
from collections import Counter
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from study.base.hashing import digest
from study.data.images.decode import HEAD, VOLUME_SUFFIXES, looks_like_image
from study.data.readers.names import legible, on_disk
from study.errors import StudyError
from study.store.cache import Arrays, Cache, stamp

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".jp2", ".dcm", ".dicom")

_NEVER_IMAGES = (*TABLE_SUFFIXES, ".txt", ".xml", ".json", ".md", ".pdf", ".zip", ".npz", ".yaml", "dicomdir")
_MASK = re.compile(r"(^|/)(mask|([^/]*[ _-])?masks|segmentations)/|_(mask|segmentation|superpixels)(_\d+)?\.\w+$")
# These are masks only if there is an image of the same name without the ending, or in another folder.
_MASK_ENDING = re.compile(r"([ _-](seg|gt|annotation)|[ -](mask|segmentation))\.\w+$")
_MASK_FOLDER = re.compile(r"(^|/)([^/]*(ground[ _-]?truth|mask)s?|gt|annotations?|labels|segs?|segmentation)/")
_HIDDEN = re.compile(r"(^|/)(\.|~\$|__macosx/|thumbs\.db$|desktop\.ini$)")


class Tree:
    """Paths are relative to `root`, with forward slashes, and sorted. The folder is walked on first use."""

    def __init__(self, root: Path, cache: Cache | None = None) -> None:
        self.root, self.cache = root, cache
        self.named = False  # Whether the user has named the label files, which must then be used.
        self.beside: list[str] = []  # Then the other label files, which may add patients.

    def path(self, name: str) -> Path:
        return self.root / on_disk(self.root, name)

    @cached_property
    def images(self) -> list[str]:
        """Whatever has an image's suffix, and the files of unknown suffix that begin as an image does."""
        unknown = self._kinds["unknown"]

        def sniff() -> Arrays:
            return {"is_image": np.array([_begins_as_image(self.path(name)) for name in unknown], bool)}

        entry = self.cache.remember(digest(self.stamp(unknown)), sniff) if self.cache and unknown else sniff()
        return sorted(
            self._kinds["image"] + [name for name, yes in zip(unknown, entry["is_image"], strict=True) if yes]
        )

    @property
    def walked(self) -> bool:
        return "_kinds" in vars(self)

    def documents(self, *suffixes: str) -> list[str]:
        return [name for name in self._kinds["document"] if name.lower().endswith(suffixes)]

    def stamp(self, names: list[str]) -> str:
        return stamp(self.root, [on_disk(self.root, name) for name in names])

    def broken_links(self) -> list[str]:
        """Each may be a folder on a disk that is not mounted."""
        return [name for name in self._kinds["unknown"] if not self.path(name).exists()]

    def left_out(self) -> Counter[str]:
        kinds = self._kinds
        strangers = len(kinds["image"]) + len(kinds["unknown"]) - len(self.images)
        return +Counter({"masks": len(kinds["mask"]), "hidden files": len(kinds["hidden"]), "other files": strangers})

    @cached_property
    def _kinds(self) -> dict[str, list[str]]:
        kinds: dict[str, list[str]] = {kind: [] for kind in ("hidden", "document", "mask", "image", "unknown")}
        names = sorted(self._walk(self.root.resolve(), "", ()))
        for name in (name for name, following in pairwise(names) if name == following):
            raise StudyError(f"Two files are called {name!r}, one in UTF-8 and one not; rename or remove one.")
        pictures = (name for name in map(str.lower, names) if not name.endswith(_NEVER_IMAGES))
        stems = {_stem(name) for name in pictures if not (_MASK_FOLDER.search(name) or _HIDDEN.search(name))}
        for name in names:
            lower = name.lower()
            if _HIDDEN.search(lower):
                kinds["hidden"].append(name)
            elif lower.endswith(_NEVER_IMAGES):
                kinds["document"].append(name)
            elif _is_mask(lower, stems):
                kinds["mask"].append(name)
            else:
                kinds["image" if lower.endswith(IMAGE_SUFFIXES + VOLUME_SUFFIXES) else "unknown"].append(name)
        return kinds

    def _walk(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> list[str]:
        """Follows links, but not in a circle, and not into a folder of results that lies among the data."""
        names, trail = [], (*above, folder)
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or not entry.is_dir():
                    names.append(prefix + legible(entry.name))
                elif (inner := Path(entry.path).resolve()) not in trail and not self._holds_results(inner):
                    names += self._walk(inner, f"{prefix}{legible(entry.name)}/", trail)
        return names

    def _holds_results(self, folder: Path) -> bool:
        """Only the output folder itself: those above it may hold images."""
        cache = self.cache.folder.resolve() if self.cache else None
        is_ours = cache is not None and (folder in (cache, cache.parent) or cache.is_relative_to(folder / "store"))
        return is_ours or (folder / "store" / "splits").is_dir()


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0].lower()


def _is_mask(name: str, stems: set[str]) -> bool:
    if ("mask" in name or "segmentation" in name or "superpixels" in name) and _MASK.search(name):
        return True
    ending = _MASK_ENDING.search(name)
    if ending is not None and name[: ending.start()].rpartition("/")[2] in stems:
        return True
    return _MASK_FOLDER.search(name) is not None and _stem(name) in stems


def _begins_as_image(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return looks_like_image(file.read(HEAD))
