"""Class folders: `[wrapper/][train/]<class>/[images/][<patient>/]file`, with other levels before or after the class."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from study.config.sections import DataSpec
from study.data.faults import Fault
from study.data.readers.image_list import ImageList, Row, side_in, side_of, words
from study.data.readers.names import are_ids, are_many, on_disk
from study.data.readers.tree import Tree
from study.data.readers.view_words import is_view
from study.errors import StudyError

_FILLERS = {"images", "image", "imgs", "img"}
_PART = re.compile(r"(.*[ _-])?(images?|imgs?|part|batch|fold|chunk|subset|archive|shard)[ _-]?\d+", re.IGNORECASE)
_SITE = re.compile(r"(site|hospital|cent(er|re)|clinic|scanner)([ _-]\w+|\d+)", re.IGNORECASE)
_VERSION = re.compile(r"orig|aug(?!ust)|(pre)?processed|raw|segmented|.*[ _-]sets$", re.IGNORECASE)
_NO_CLASS = re.compile(r"pred(ict(ions?)?)?|unlabell?ed", re.IGNORECASE)
_HEALTHY = re.compile(r"(class[ _-]?)?0|normal|benign|healthy|neg(ative)?|no|non?[ _-].*", re.IGNORECASE)
# What a level of folders may hold, other than classes.
_PATIENTS, _SITES, _VIEWS = "patients", "sites", "views, zooms or visits"
_PARTS, _VERSIONS = "parts of a download", "sets of images"
_COMPARED = 20

# The telling names in each folder's path.
Paths = dict[str, list[str]]


def read_folders(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    if not tree.images:
        return None
    listed = _by_folders(tree.root, tree.images, [*spec.rename, *(spec.classes or ())])
    if not spec.classes:
        count = len(listed.entries)
        listed.entries = [row for row in listed.entries if not _NO_CLASS.fullmatch(row.label)]
        count -= len(listed.entries)
        listed.note("unlabelled", count, f"Images in a folder such as `pred` or `unlabelled`, left out: {count:,}.")
    unlabelled = [row for row in listed.entries if not row.label and row.official]
    if {row.official for row in listed.entries if row.label} - {None} and {r.official for r in unlabelled} == {"test"}:
        # A competition withholds its test set's labels.
        listed.note("unlabelled", len(unlabelled), f"Test images in no class folder, left out: {len(unlabelled):,}.")
        unlabelled = []
    for row in unlabelled:
        cause = f"its folder is read as the {row.official} set; if that is a class, rename it or add a label table"
        listed.faults.append(Fault("blank label", row.image, cause))
    listed.entries = [row for row in listed.entries if row.label or not row.official]
    listed.faults += [Fault("missing file", link, "it is a link to nothing") for link in tree.broken_links()]
    return listed


def folder_labels(root: Path, images: list[str]) -> dict[str, Row]:
    """Each image's row by its folders, if they give two classes or more."""
    try:
        listed = _by_folders(root, images, [])
    except StudyError:
        return {}
    # Beside a table, the folders in each patient's folder are likelier kinds of image than classes.
    rows = [] if any(finding.kind == "inner_classes" for finding in listed.findings) else listed.entries
    return {row.image: row for row in rows} if len({row.label for row in rows} - {""}) > 1 else {}


def folder_sides(images: list[str]) -> dict[str, str]:
    """Each image's published set by its folders, if they give two sets or more."""
    sides = _sides(folder.split("/") for folder in {image.rpartition("/")[0] for image in images})
    found = {image: sides[part] for image in images for part in image.split("/")[:-1] if part in sides}
    return found if len(set(found.values())) > 1 else {}


def is_telling(folder: str) -> bool:
    """Whether a folder's name can be that of a class or a patient."""
    return bool(folder) and folder.lower() not in _FILLERS and not side_of(folder)


def note_patient_folders(listed: ImageList) -> None:
    patients = len({row.patient for row in listed.entries} - {None})
    listed.patients_from_folders = True
    listed.note("patient_folders", patients, f"Folders within the class folders, taken for patients: {patients:,}.")


def _by_folders(root: Path, every_image: list[str], stated: list[str]) -> ImageList:
    images = _without_second_copy(root, every_image)
    folders = {folder: folder.split("/") for folder in dict.fromkeys(image.rpartition("/")[0] for image in images)}
    sides = _sides(folders.values())
    paths = _unwrapped({f: [p for p in parts if is_telling(p) and p not in sides] for f, parts in folders.items()})
    paths = _without_unlabelled(paths, [f for f, parts in folders.items() if "test" in map(sides.get, parts)])
    outer = {parts[0] for parts in paths.values() if parts}
    if not outer or (len(outer) == 1 and len(set(sides.values())) > 1):
        found = f"only the sets {', '.join(sorted(sides)[:4])}" if sides else "neither"
        raise StudyError(f"The images must lie in class folders or have a label table, and {root} has {found}.")
    _check_sides([folder for folder in folders if paths[folder]], sides)
    paths, passed = _from_classes(paths, Counter(image.rpartition("/")[0] for image in images), stated)
    inner = _inner_names(paths)

    # A class's only folder is a patient's too if other classes have several, unless it just repeats the class's name.
    by_patient = any(len(names) > 1 for names in inner.values())
    listed = ImageList("class folders", root)
    for image in images:
        folder = image.rpartition("/")[0]
        label, *below = paths[folder] or [""]
        patient = below[0] if below and by_patient and inner[label] != {label} else None
        listed.entries.append(Row(image, label, patient, next(filter(None, map(sides.get, folders[folder])), None)))
    if inner.keys().isdisjoint(stated):
        _check_classes(Counter(row.label for row in listed.entries if row.label))
    message = f"The classes are taken from an inner level of folders, below {passed}. data.classes overrules this."
    listed.note("inner_classes", bool(passed), message)
    note_patient_folders(listed)
    listed.note_second_copy(len(every_image) - len(images))
    return listed


def _sides(folders: Iterable[list[str]]) -> dict[str, str]:
    """The folders of published sets: `test`, `test_images`, or `seg_test` beside `seg_train` or `train`."""
    siblings: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in folders:
        for depth, name in enumerate(parts):
            siblings[tuple(parts[:depth])].add(name)
    sides = {name: side for name in set().union(*siblings.values()) if (side := side_of(name) or side_in(name))}
    alike: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for name in sides:
        rest = (word.lower() for word in words(name) if is_telling(word) and word.lower() != "cases")
        alike[() if side_of(name) else tuple(rest)].add(name)
    found = set(alike[()])
    for names in (*alike.values(), *(names & sides.keys() for names in siblings.values())):
        if len({sides[name] for name in names}) > 1:
            found |= names
    return {name: sides[name] for name in found}


def _unwrapped(paths: Paths) -> Paths:
    while len({parts[0] for parts in paths.values() if parts}) == 1 and any(len(p) > 1 for p in paths.values()):
        paths = {folder: parts[1:] for folder, parts in paths.items()}
    return paths


def _below_wrappers(images: Iterable[str], skip: int = 0) -> dict[str, str]:
    """Images by their path from the first folder that branches, after `skip` folders."""
    paths = {image: image.split("/")[skip:] for image in images}
    while all(len(parts) > 1 for parts in paths.values()) and len({parts[0] for parts in paths.values()}) == 1:
        paths = {image: parts[1:] for image, parts in paths.items()}
    return {"/".join(parts): image for image, parts in paths.items()}


def _without_second_copy(root: Path, images: list[str]) -> list[str]:
    """Archives often hold their class folders twice: once more in a folder among them, or in two side by side."""
    whole = _below_wrappers(images)
    tops = defaultdict(list)
    for path, image in whole.items():
        if path.count("/") > 1:
            tops[path.partition("/")[0]].append(image)
    candidates = [members for top, members in tops.items() if not side_in(top)]
    if len(candidates) > _COMPARED:  # Among patients' folders, a copy of them all is the largest.
        candidates = [max(candidates, key=len)]
    originals, copies = [whole], set()
    for members in candidates:
        first = members[0]
        depth = first.count("/") - next(path for path, image in whole.items() if image == first).count("/")
        own = _below_wrappers(members, depth + 1)
        has_classes = len({path.partition("/")[0] for path in own if "/" in path}) > 1
        if has_classes and any(_is_copy(root, own, original) for original in originals):
            copies.update(members)
        else:
            originals.append(own)
    return [image for image in images if image not in copies]


def _is_copy(root: Path, own: dict[str, str], original: dict[str, str]) -> bool:
    """Every name and size must agree, and the content of a sample."""
    if not own.keys() <= original.keys():
        return False
    pairs = [(root / on_disk(root, image), root / on_disk(root, original[path])) for path, image in own.items()]
    if not all(a.is_file() and b.is_file() and a.stat().st_size == b.stat().st_size for a, b in pairs):
        return False
    return all(filecmp.cmp(a, b, shallow=False) for a, b in pairs[:: max(len(pairs) // _COMPARED, 1)])


def _check_sides(folders: list[str], sides: dict[str, str]) -> None:
    """An archive that holds another version of itself would otherwise gain that version as a class."""
    by_depth = {next((i for i, part in enumerate(f.split("/")) if part in sides), None): f for f in folders}
    if len(by_depth) > 1:
        first, second, *_ = by_depth.values()
        raise StudyError(
            f"All class folders must lie alike under train, val and test, unlike {first!r} and {second!r}."
        )


def _from_classes(paths: Paths, sizes: Counter[str], stated: list[str]) -> tuple[Paths, str]:
    """Each folder's path with its class first and its patient second; and what the levels above the class hold.

    The outer level is the classes, unless the inner names recur, as they do in `patient/class` and `class/view` alike.
    Then `stated` tells which level it is, or else the names' spelling does. `sizes` counts each folder's images.
    """
    outer, within = Counter[str](), Counter[str]()
    for folder, parts in paths.items():
        for level, name in zip((outer, within), parts, strict=False):
            level[name] += sizes[folder]
    above, below = _kind(outer), _kind(within)
    pairs = sum(map(len, _inner_names(paths).values()))
    is_outer_stated = not outer.keys().isdisjoint(stated)
    if not is_outer_stated and all(set(parts[1:]) & set(stated) for parts in paths.values() if parts):
        return _below_outer(
            paths, sizes, stated, above or (_PATIENTS if are_many(len(outer), outer.total()) else _SITES)
        )
    recurs = len(within) > 1 and pairs >= 2 * len(within)
    is_wrapper = bool(within) and above in (_PARTS, _VERSIONS)
    if are_ids(within) or not (recurs or is_wrapper):  # Each class may count its patients from one.
        return paths, ""
    if is_outer_stated or (below and above in ("", _PATIENTS)):
        return _from_classes({folder: parts[:1] + parts[2:] for folder, parts in paths.items()}, sizes, stated)
    # A patient's folders may as well be kinds of image, unless most have just one or one is named as a class is.
    are_classes = above != _PATIENTS or pairs < 1.5 * len(outer) or any(map(_HEALTHY.fullmatch, within))
    if above and are_classes and all(len(parts) > (2 if below else 1) for parts in paths.values() if parts):
        return _below_outer(paths, sizes, stated, above)
    first, second = (", ".join(sorted(level)[:4]) for level in (outer, within))
    raise StudyError(
        f"The folders do not tell whether the classes are the outer level ({first}) or the inner one ({second}). "
        "List the classes as data.classes, or add a label table with the columns image and label."
    )


def _below_outer(paths: Paths, sizes: Counter[str], stated: list[str], kind: str) -> tuple[Paths, str]:
    inside, _ = _from_classes(_unwrapped({folder: parts[1:] for folder, parts in paths.items()}), sizes, stated)
    if kind == _PATIENTS:
        inside = {folder: parts[:1] + paths[folder][:1] for folder, parts in inside.items()}
    return inside, kind


def _without_unlabelled(paths: Paths, test: list[str]) -> Paths:
    """A test set's only folder, such as `unknown`, is no class if no other set has one of that name."""
    own = {tuple(paths[folder]) for folder in test}
    others = {name for folder in paths.keys() - test for name in paths[folder]}
    if len(own) == 1 and len(others) > 1 and others.isdisjoint(*own):
        return _unwrapped(paths | {folder: [] for folder in test})
    return paths


def _inner_names(paths: Paths) -> dict[str, set[str]]:
    inner: dict[str, set[str]] = defaultdict(set)
    for parts in filter(None, paths.values()):
        inner[parts[0]].update(parts[1:2])
    return inner


def _kind(images: Counter[str]) -> str:
    """What a level of folders holds, if their names say so."""
    spellings: dict[str, Callable[[str], object]] = {
        _PARTS: _PART.fullmatch,
        _VERSIONS: _VERSION.match,
        _SITES: _SITE.fullmatch,
        _VIEWS: is_view,
    }
    spelled = (kind for kind, matches in spellings.items() if _mostly(matches, images))
    return next(spelled, _PATIENTS if are_ids(images) else "")


def _mostly(matches: Callable[[str], object], names: Collection[str]) -> bool:
    return sum(bool(matches(name)) for name in names) > len(names) / 2


def _check_classes(images: Counter[str]) -> None:
    """As classes, patients' names would also reach the report and MLflow."""
    are_parts = _mostly(_PART.fullmatch, images)
    if are_parts or are_ids(images):
        raise StudyError(
            f"The folders must be classes, and these {len(images):,}, such as {min(images)!r}, look like "
            f"{_PARTS if are_parts else _PATIENTS}. Add a label table with a row for each image or "
            "folder; if they are classes, list them as data.classes."
        )
