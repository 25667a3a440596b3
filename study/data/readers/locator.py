"""Finds the image that a row of a label file means."""

import difflib
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property

from study.data.faults import Fault
from study.data.readers.image_list import ImageList, Row, side_of
from study.data.readers.tree import IMAGE_SUFFIXES, Tree
from study.data.summary import Finding

# difflib takes a second for this many names, so a table that misses thousands gets the quick match alone.
_COMPARISONS = 50_000


class Locator:
    """Fills a listed with the rows whose images exist, and with a fault for each of the others."""

    def __init__(self, tree: Tree, listed: ImageList) -> None:
        self.tree, self.listed, self._root = tree, listed, str(tree.root.absolute())
        self._missing: list[tuple[str, str]] = []

    def add(self, row: Row, file: str, line: int) -> None:
        """`row.image` is as `file` writes it: a path from there, from the root or from another computer, or an id."""
        written = posixpath.normpath(row.image.replace("\\", "/"))
        found = self._at(written, posixpath.dirname(file)) or self._named(written)
        if len(found) > 1:
            found = [path for path in found if row.official and row.official in map(side_of, path.split("/"))] or found
            found = [image for image in found if row.label.casefold() in image.casefold().split("/")] or found
        if len(found) == 1:
            self.listed.entries.append(Row(found[0], *row[1:]))
        elif found:
            cause = f"{row.image!r} may be {found[0]!r} or {found[1]!r}; give its path"
            self.listed.faults.append(Fault("bad row", f"{file}, row {line}", cause))
        else:
            self._missing.append((written, f"{file}, row {line}"))

    def finish(self) -> ImageList:
        if not self.tree.walked and not self._missing:
            # The folder of a table given by path may hold anything, so it is not walked without need.
            return self.listed
        named = {row.image for row in self.listed.entries}
        spare = [image for image in self.tree.images if image not in named]
        by_skeleton = {_skeleton(image): image for image in spare} if self._missing else {}
        for number, (written, place) in enumerate(self._missing):
            near = by_skeleton.get(_skeleton(written))
            if near is None and number * len(by_skeleton) < _COMPARISONS:
                close = difflib.get_close_matches(_skeleton(written), by_skeleton, n=1, cutoff=0.8)
                near = by_skeleton[close[0]] if close else None
            hint = f"; did you mean {near!r}?" if near else ""
            self.listed.faults.append(Fault("missing file", written, f"named in {place}{hint}"))
        if spare:
            message = f"Images in the folder that no row names, left out: {len(spare):,}."
            self.listed.findings.append(Finding("unlisted", "warning", message, len(spare)))
        return self.listed

    def _at(self, written: str, folder: str) -> list[str]:
        for path in dict.fromkeys([posixpath.join(folder, written), written]):
            if os.path.isfile(posixpath.join(self._root, path)):  # noqa: PTH113 - a Path costs more than the call.
                plain = not path.startswith("/") and ".." not in path
                return [path if plain else posixpath.relpath(posixpath.join(self._root, path), self._root)]
        return []

    def _named(self, written: str) -> list[str]:
        """Images whose path ends as the written one does, or the reverse. Folders must not disagree."""
        *folders, name = _folded(written).split("/")
        found = [
            (image, min(len(folders), len(own)))
            for image, own in self._by_name.get(name, ())
            if all(a == b for a, b in zip(reversed(folders), reversed(own), strict=False))
        ]
        most = max((shared for _, shared in found), default=0)
        best = [image for image, shared in found if shared == most]
        return [image for image in best if f"/{image}".endswith(f"/{written}")] or best

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, list[str]]]]:
        """Under each file's name, with and without its suffix."""
        index = defaultdict(list)
        for image in self.tree.images:
            *folders, name = _folded(image).split("/")
            for key in {name, _stem(name)}:
                index[key].append((image, folders))
        return index


def _folded(path: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", path).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name


def _skeleton(path: str) -> str:
    """A name without what copies and spreadsheets change: `COVID(01).PNG` and `covid-1.jpg` have one skeleton."""
    return " ".join(word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", _stem(_folded(path).rpartition("/")[2])))
