"""Finds the images that a row of a label file means."""

import difflib
import filecmp
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

from study.config.sections import DataSpec
from study.data.faults import Fault
from study.data.readers.folders import is_telling
from study.data.readers.image_list import ImageList, Row, side_in
from study.data.readers.names import folded, is_code, skeleton
from study.data.readers.tree import IMAGE_SUFFIXES, Tree
from study.data.summary import Finding
from study.errors import StudyError

# difflib takes a second for this many names, so a table that misses thousands gets the quick match alone.
_COMPARISONS = 50_000
_MOST_FAULTS = 1000
_LONGEST_PATH = 4096


class Locator:
    """Fills `listed` with the rows whose images exist, and with a fault for each of the others."""

    def __init__(self, tree: Tree, listed: ImageList, spec: DataSpec) -> None:
        self.tree, self.listed, self._root = tree, listed, str(tree.root.absolute())
        self._skips_faults = spec.skip_faults
        self._missing: list[tuple[str, str]] = []
        self._copies: set[str] = set()
        self.passed: set[str] = set()  # Images that a row names, and that are left out for another reason.

    def files(self, name: str, file: str, side: str | None = None, label: str = "") -> list[str]:
        """What `name` may mean in `file`: a path from there, from the root or from another computer, or an id."""
        written, folder = _normal(name), posixpath.dirname(file)
        found = self._at(written, folder) or self._named(written)
        if len(found) > 1:
            found = _narrowed(found, side, label)
            found = [image for image in found if image.startswith(f"{folder}/")] or found
            first, *others = sorted(found, key=lambda image: (not _is_dicom(image), image.count("/")))
            # Competitions offer each DICOM file as a JPEG or PNG too.
            are_converted = is_code(written) and _is_dicom(first) and not any(map(_is_dicom, others))
            if are_converted or all(self._is_copy(first, other) for other in others):
                self._copies.update(others)
                return [first]
        return found

    def groups(self, name: str, side: str | None = None, label: str = "") -> list[str]:
        """The images in the folder `name` or, if there is none, those that have it as an id in their names."""
        *above, last = _normal(name).split("/")
        wanted = list(map(skeleton, above))
        found = [
            (depth, image)
            for depth, own, images in self._by_group.get(skeleton(last), ())
            if _end_alike(wanted, own)
            for image in images
        ]
        # Folders called 1 and 2 may be patients, and further down their visits.
        top = min((depth for depth, _ in found), default=0)
        return _narrowed([image for depth, image in found if depth == top], side, label)

    def add(self, row: Row, file: str, line: int) -> None:
        """`row.image` is as `file` writes it."""
        place = f"{file}, row {line}"
        found = self.only(self.files(row.image, file, row.official, row.label), row.image, place)
        self.listed.entries += [row._replace(image=image) for image in found]

    def only(self, found: list[str], name: str, place: str) -> list[str]:
        """`found`, if that is one file. Otherwise the row at `place` is a fault."""
        if len(found) > 1:
            self.passed.update(found)
            self.refuse(place, f"{name!r} may be {found[0]!r} or {found[1]!r}; give its path, or move one away")
        elif not found:
            self.miss(name, place)
        return found if len(found) == 1 else []

    def miss(self, name: str, place: str) -> None:
        self._missing.append((_normal(name), place))
        self._limit()

    def refuse(self, place: str, cause: str) -> None:
        self.listed.faults.append(Fault("bad row", place, cause))
        self._limit()

    def finish(self) -> ImageList:
        if not self.tree.walked and not self._missing:
            # The folder of a table given by path may hold anything, so it is not walked without need.
            return self.listed
        named = {row.image for row in self.listed.entries} | self.passed
        copies = self._copies - named
        spare = [image for image in self.tree.images if image not in named and image not in copies]
        by_skeleton = {_skeleton(image): image for image in spare} if self._missing else {}
        for number, (written, place) in enumerate(self._missing):
            near = by_skeleton.get(_skeleton(written))
            if near is None and by_skeleton and number * len(by_skeleton) < _COMPARISONS:
                close = difflib.get_close_matches(_skeleton(written), by_skeleton, n=1, cutoff=0.8)
                near = by_skeleton[close[0]] if close else None
            hint = f"; did you mean {near!r}?" if near else ""
            self.listed.faults.append(Fault("missing file", written, f"named in {place}{hint}"))
        self.listed.note_second_copy(len(copies))
        if spare:
            message = f"Images in the folder that no row names, left out: {len(spare):,}."
            self.listed.findings.append(Finding("unlisted", "warning", message, len(spare)))
        return self.listed

    def _limit(self) -> None:
        """Nobody reads a longer list, and making it can take minutes."""
        if len(self._missing) + len(self.listed.faults) <= _MOST_FAULTS or self._skips_faults:
            return
        if len(self._missing) > len(self.listed.faults):
            name, place = self._missing[0]
            found = f"name images that are missing from {self.tree.root}, such as {name!r} in {place}"
        else:
            found = f"are faulty, such as {self.listed.faults[0].where}: {self.listed.faults[0].cause}"
        raise StudyError(
            f"Over {_MOST_FAULTS:,} rows {found}. Fix them, or leave them out with --set data.skip_faults=true."
        )

    def _is_copy(self, image: str, other: str) -> bool:
        paths = self.tree.path(image), self.tree.path(other)
        return all(path.is_file() for path in paths) and filecmp.cmp(*paths, shallow=False)

    def _at(self, written: str, folder: str) -> list[str]:
        for path in dict.fromkeys([posixpath.join(folder, written), written]):
            if os.path.isfile(posixpath.join(self._root, path)):  # noqa: PTH113 - a Path costs more than the call.
                plain = not path.startswith("/") and ".." not in path
                return [path if plain else posixpath.relpath(posixpath.join(self._root, path), self._root)]
        return []

    def _named(self, written: str) -> list[str]:
        """Images whose path ends as the written one does, or the reverse. Folders must not disagree."""
        folders, name = _folders_and_name(written)
        found = [
            (image, min(len(folders), len(own)))
            for image, own in self._by_name.get(name) or self._by_name.get(_number(name), [])
            if _end_alike(folders, own)
        ]
        most = max((shared for _, shared in found), default=0)
        best = [image for image, shared in found if shared == most]
        return [image for image in best if f"/{image}".endswith(f"/{written}")] or best

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, list[str]]]]:
        """Under each file's name, with and without its suffix, and under the number that a spreadsheet makes of it."""
        index = defaultdict(list)
        for image in self.tree.images:
            folders, name = _folders_and_name(image)
            for key in {name, _stem(name), _number(_stem(name))}:
                index[key].append((image, folders))
        return index

    @cached_property
    def _by_group(self) -> dict[str, list[tuple[tuple[int, int], list[str], list[str]]]]:
        """Under each name that images share: how far it is from being their top folder, its folders, and the images."""
        members = defaultdict(list)
        for image in self.tree.images:
            *folders, name = image.split("/")
            for depth, folder in enumerate(folders):
                members[0, tuple(folders[:depth]), folder].append(image)
            for kind, part in _id_parts(_stem(name.lower())):
                members[kind, tuple(folders), part].append(image)
        index = defaultdict(list)
        for (kind, above, name), images in members.items():
            if is_telling(name):
                depth, own = sum(map(is_telling, above)), list(map(skeleton, above))
                index[skeleton(name)].append(((kind, depth), own, images))
                # A table says 7 of the folder `patient007`.
                if numbered := re.fullmatch(r"[^\W\d]+ (\d+)", skeleton(name)):
                    index[numbered[1]].append(((kind + 3, depth), own, images))
        return index


def _normal(name: str) -> str:
    return posixpath.normpath(name[:_LONGEST_PATH].replace("\\", "/"))


def _folders_and_name(path: str) -> tuple[list[str], str]:
    """Unpacking an archive often doubles its top folder, so a repeated folder counts once."""
    *folders, name = folded(path).split("/")
    return [folder for folder, _ in groupby(folders)], name


def _id_parts(stem: str) -> set[tuple[int, str]]:
    """1 with each beginning that may be an id, and 2 with each id further on. A short number there counts slices."""
    starts = [stem[: gap.start()] for gap in re.finditer(r"[ _.(-]|(?<=\d)[a-z]{1,3}$", stem)]
    later = [word for word in re.split(r"[ _.()-]", stem)[1:] if is_code(word) or re.fullmatch(r"\d{6,}", word)]
    return {(1, start) for start in starts if re.search(r"\d", start)} | {(2, word) for word in later}


def _end_alike(folders: Iterable[str], others: Iterable[str]) -> bool:
    return all(a == b for a, b in zip(reversed([*folders]), reversed([*others]), strict=False))


def _narrowed(images: list[str], side: str | None, label: str) -> list[str]:
    """Of images with one name, those in the folders of the row's split and class."""
    images = [image for image in images if side and side in map(side_in, image.split("/")[:-1])] or images
    return [image for image in images if label.casefold() in image.casefold().split("/")[:-1]] or images


def _is_dicom(name: str) -> bool:
    return name.lower().endswith((".dcm", ".dicom"))


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name


def _number(name: str) -> str:
    """007 and 7.0 give one key, which is no file's name."""
    return f"/{skeleton(name)}" if re.fullmatch(r"\d+(\.0)?", name) else name


def _skeleton(path: str) -> str:
    return skeleton(_stem(folded(path).rpartition("/")[2]))
