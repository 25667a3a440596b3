"""Class folders: `[wrapper/][train/]<class>/[images/][<patient>/]file`."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from study.config.sections import DataSpec
from study.data.faults import Fault
from study.data.readers.image_list import ImageList, Row, side_in, side_of, words
from study.data.readers.names import are_ids, are_many, on_disk
from study.data.readers.tree import Tree
from study.errors import StudyError

_FILLERS = {"images", "image", "imgs", "img"}
_PART = re.compile(r"(.*[ _-])?(images?|imgs?|part|batch|fold|chunk|subset|archive|shard)[ _-]?\d+", re.IGNORECASE)
_COMPARED = 20


def read_folders(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    if not tree.images:
        return None
    listed = _by_folders(tree.root, tree.images, [*spec.rename, *(spec.classes or ())])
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
        rows = _by_folders(root, images, []).entries
    except StudyError:
        return {}
    return {row.image: row for row in rows} if len({row.label for row in rows} - {""}) > 1 else {}


def folder_sides(images: list[str]) -> dict[str, str]:
    """Each image's published set by its folders, if they give two sets or more."""
    sides = _sides({part for image in images for part in image.split("/")[:-1]})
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
    sides = _sides({part for parts in folders.values() for part in parts})
    paths = _unwrapped({f: [p for p in parts if is_telling(p) and p not in sides] for f, parts in folders.items()})
    outer = {parts[0] for parts in paths.values() if parts}
    if not outer or (len(outer) == 1 and len(set(sides.values())) > 1):
        found = f"only the sets {', '.join(sorted(sides)[:4])}" if sides else "neither"
        raise StudyError(f"The images must lie in class folders or have a label table, and {root} has {found}.")
    _check_sides([folder for folder in folders if paths[folder]], sides)
    classes_inside = outer.isdisjoint(stated) and all(len(p) > 1 and p[1] in stated for p in paths.values() if p)
    if classes_inside:
        # The study names the inner folders as classes, so the outer ones are patients or, if few, sites.
        are_patients = are_many(len(outer), len(images))
        paths = {folder: parts[1::-1] if are_patients else parts[1:2] for folder, parts in paths.items()}
    inner: dict[str, set[str]] = defaultdict(set)
    for parts in filter(None, paths.values()):
        inner[parts[0]].update(parts[1:2])
    below_classes = Counter(name for image in images for name in paths[image.rpartition("/")[0]][1:2])
    if not classes_inside and not are_ids(below_classes):  # Each class may count its patients from one.
        _check_levels(inner)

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
    note_patient_folders(listed)
    listed.note_second_copy(len(every_image) - len(images))
    return listed


def _sides(names: set[str]) -> dict[str, str]:
    """The folders of published sets: `test`, `test_images`, or `seg_test` beside `seg_train`."""
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if side := side_in(name):
            alike[tuple(word.lower() for word in words(name) if is_telling(word))][name] = side
    found = {name: side for name in names if (side := side_of(name))}
    for rest, sides in alike.items():
        if not rest or len(set(sides.values())) > 1:
            found |= sides
    return found


def _unwrapped(paths: dict[str, list[str]]) -> dict[str, list[str]]:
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
    if len(candidates) > _COMPARED:
        return images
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


def _check_levels(inner: dict[str, set[str]]) -> None:
    """`site/class` and `patient/class` look like `class/patient`, except that the inner names recur."""
    names = set().union(*inner.values())
    recurring = sum(map(len, inner.values())) >= 2 * len(names)
    if len(names) > 1 and recurring:
        outer, within = (", ".join(sorted(level)[:4]) for level in (inner, names))
        raise StudyError(
            f"The folders do not tell whether the classes are the outer level ({outer}) or the inner one ({within}). "
            "If it is the inner, list them as data.classes. Otherwise add a label table with the columns image and "
            "label, and patient or source if they are known."
        )


def _check_classes(images: Counter[str]) -> None:
    """As classes, patients' names would also reach the report and MLflow."""
    are_parts = sum(bool(_PART.fullmatch(name)) for name in images) > len(images) / 2
    if are_parts or are_ids(images):
        raise StudyError(
            f"The folders must be classes, and these {len(images):,}, such as {min(images)!r}, look like "
            f"{'parts of a download' if are_parts else 'patients'}. Add a label table with a row for each image or "
            "folder; if they are classes, list them as data.classes."
        )
