"""Class folders: `[wrapper/][train/]<class>/[images/][<patient>/]file`."""

from collections import defaultdict
from pathlib import Path

from study.config.sections import DataSpec
from study.data.readers.image_list import ImageList, Row, side_of
from study.data.readers.tree import Tree
from study.errors import StudyError

_FILLERS = {"images", "image", "imgs", "img"}


def read_folders(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    return by_folders(tree.root, tree.images) if tree.images else None


def by_folders(root: Path, images: list[str]) -> ImageList:
    folders = dict.fromkeys(image.rpartition("/")[0] for image in images)
    sides = {folder: next(filter(None, map(side_of, folder.split("/"))), None) for folder in folders}
    paths = _unwrapped({folder: _telling_parts(folder) for folder in folders})
    if not any(paths.values()):
        raise StudyError(f"The images must lie in class folders or have a label table, and {root} has neither.")
    _check_sides([folder for folder in folders if paths[folder]])
    inner: dict[str, set[str]] = defaultdict(set)
    for parts in filter(None, paths.values()):
        inner[parts[0]].update(parts[1:2])
    _check_levels(inner)

    # A class's only folder is a patient's too if other classes have several, unless it just repeats the class's name.
    by_patient = any(len(names) > 1 for names in inner.values())
    listed = ImageList("class folders", root)
    for image in images:
        folder = image.rpartition("/")[0]
        label, *below = paths[folder] or [""]
        patient = below[0] if below and by_patient and inner[label] != {label} else None
        listed.entries.append(Row(image, label, patient, sides[folder]))
    note_patient_folders(listed)
    return listed


def note_patient_folders(listed: ImageList) -> None:
    patients = len({row.patient for row in listed.entries} - {None})
    listed.patients_from_folders = True
    listed.note("patient_folders", patients, f"Folders within the class folders, taken for patients: {patients:,}.")


def _telling_parts(folder: str) -> list[str]:
    return [part for part in folder.split("/") if part and part.lower() not in _FILLERS and not side_of(part)]


def _unwrapped(paths: dict[str, list[str]]) -> dict[str, list[str]]:
    while len({parts[0] for parts in paths.values() if parts}) == 1 and any(len(p) > 1 for p in paths.values()):
        paths = {folder: parts[1:] for folder, parts in paths.items()}
    return paths


def _check_sides(folders: list[str]) -> None:
    """An archive that holds a second copy of itself would otherwise gain that copy as a class."""
    by_depth = {next((i for i, part in enumerate(f.split("/")) if side_of(part)), None): f for f in folders}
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
            "Add a label table with the columns image and label, and patient or source if they are known."
        )
